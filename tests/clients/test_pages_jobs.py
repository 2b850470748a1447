"""Jobs and flows, in a browser."""

import json

import pytest
from browser import MARKUP, assert_nothing_injected, card, press, rows, sign_in, visit
from harness import BINARY, run
from playwright.sync_api import expect

# It is given one line: what to do.
MAPPER = """#!/bin/sh
read -r order
echo "reporter:counter:ours,$MARKUP,7" >&2
echo "reporter:status:$MARKUP" >&2
echo "said $MARKUP" >&2
case $order in
hang) exec sleep 3600 ;;
fail) exit 3 ;;
esac
"""


def submit(cluster, folder, tmp_path, orders):
    """Starts a job, with a map for each order, in which every text is markup."""
    (tmp_path / "map.sh").write_text(MAPPER)
    (tmp_path / "map.sh").chmod(0o755)
    (tmp_path / "in").mkdir()
    for number, order in enumerate(orders):
        (tmp_path / "in" / f"{number} {MARKUP}").write_text(f"{order}\n")
    cluster.run("-put", tmp_path / "in", folder)
    settings = ["map.speculative=false", "map.maxattempts=1", "job.maps=1", f"job.name={MARKUP}"]
    words = ["job", "streaming", "--detach", *(f"-Dmapreduce.{it}" for it in settings)]
    words += ["-files", tmp_path / "map.sh", "-mapper", "map.sh", "-reducer", "NONE"]
    words += ["-input", f"{folder}/in", "-output", f"{folder}/out", "-cmdenv", f"MARKUP={MARKUP}"]
    return cluster.run(*words).decode().strip()


def test_a_hung_attempt_is_two_steps_from_the_list_and_can_be_killed(page, plain, folder, tmp_path):
    job = submit(plain, folder, tmp_path, ["hang", "end"])
    sign_in(page, plain, "/jobs")
    listed = page.get_by_role("row").filter(has_text=job)
    expect(listed).to_contain_text("1 / 2")
    assert_nothing_injected(page)

    press(page, listed.get_by_role("link", name=MARKUP))
    expect(page.get_by_role("heading", name="1 straggler")).to_be_visible()
    expect(card(page, "Timeline").locator("path.straggler")).to_have_count(1)
    expect(rows(page, "Counters").filter(has_text=MARKUP)).to_contain_text("7")
    expect(rows(page, "Attempts").first.locator("small")).to_have_text(MARKUP)
    assert_nothing_injected(page)
    press(page, rows(page, "Attempts").first.get_by_role("link", name="Stack"))
    expect(page.get_by_label("Stack trace")).to_contain_text("sleep 3600")

    press(page, page.get_by_role("link", name="Log"))
    expect(page.get_by_label("Log text")).to_have_text(f"said {MARKUP}")
    assert_nothing_injected(page)

    press(page, page.get_by_role("link", name=MARKUP))
    press(page, page.get_by_role("button", name="Kill job"))
    page.keyboard.press("Escape")
    with page.expect_response("**/api/job?*") as fresh:
        pass
    assert fresh.value.json()["state"] == "running"
    expect(page.get_by_role("button", name="Kill job")).to_be_focused()
    page.keyboard.press("Enter")
    press(page, page.get_by_role("button", name="Kill", exact=True))
    expect(page.get_by_role("status")).to_have_text("killed")
    assert json.loads(run(BINARY, "job", "list", "--json", env=plain.env))[-1]["state"] == "killed"


def test_a_failure_is_explained_to_its_owner_only(page, plain, folder, tmp_path):
    job = submit(plain, folder, tmp_path, ["fail"])
    sign_in(page, plain, f"/jobs/{job}")
    expect(page.get_by_label("The end of its log")).to_have_text(f"said {MARKUP}")
    assert_nothing_injected(page)
    card(page, "Timeline").locator("path.failed").click()
    expect(page.get_by_label("Log text")).to_contain_text(f"said {MARKUP}")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    sign_in(page, plain.as_user("bob"), f"/jobs/{job}")
    expect(page.get_by_role("alert")).to_contain_text("Permission denied")
    visit(page, plain, "/jobs")
    expect(page.get_by_text("No jobs yet")).to_be_visible()


@pytest.mark.parametrize("maps", [16, pytest.param(10_000, marks=pytest.mark.large)])
def test_a_job_is_followed_to_its_end(page, plain, folder, maps):
    words = ["job", "example", "sleep", "--detach", "-Dmapreduce.map.speculative=false"]
    words += ["-m", str(maps), "-mt", "0", "-r", "1", "-rt", "0", f"{folder}/out"]
    job = plain.run(*words).decode().strip()
    sign_in(page, plain, f"/jobs/{job}")
    run(BINARY, "job", "wait", job, env=plain.env)
    expect(page.get_by_role("status")).to_have_text("succeeded")
    expect(page.get_by_role("group", name="Maps")).to_contain_text(f"{maps:,} of {maps:,}")

    attempts = json.loads(plain.run("job", "status", job, "--attempts", "--json"))
    expect(card(page, "Attempts")).to_contain_text(f"1–15 of {len(attempts):,}")
    bars = card(page, "Timeline").locator("path:not(.grid, .shuffle)")
    assert sum(bar.get_attribute("d").count("z") for bar in bars.all()) == len(attempts)
    page.get_by_role("searchbox").fill(f"m_{maps - 1:06}_0")
    expect(rows(page, "Attempts")).to_have_count(1)


def test_a_flow_is_a_graph_that_leads_to_its_jobs(page, plain, folder, tmp_path):
    plain.run("-put", "-", f"{folder}/{MARKUP}", stdin=b"a b\n")
    (tmp_path / "daily.toml").write_text(f"""
        output = "{folder}/out"
        stage.count = {{ input = "{folder}/<*", for_each = "chunk", job = "example wordcount" }}
        stage.check = {{ from = "count", job = "streaming -mapper false" }}
        stage.merge = {{ from = "count", after = "check", job = "example wordcount" }}
        settings.mapreduce.map.maxattempts = 1
    """)
    run(BINARY, "flow", "run", tmp_path / "daily.toml", env=plain.env, status=1)
    sign_in(page, plain, "/flows")
    press(page, page.get_by_role("link", name="daily"))
    stages = card(page, "Stages").get_by_role("button")
    expect(stages).to_contain_text(["succeeded", "failed", "blocked"])
    lefts = [stage.bounding_box()["x"] for stage in stages.all()]
    assert lefts == sorted(set(lefts))
    expect(card(page, "Stages").locator("path.edge")).to_have_count(3)
    expect(rows(page, "Jobs of check")).to_contain_text("failed")

    press(page, stages.first)
    expect(rows(page, "Jobs of count")).to_contain_text(MARKUP)
    assert_nothing_injected(page)
    press(page, page.get_by_role("link", name="job_"))
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"daily/count/{MARKUP}")
