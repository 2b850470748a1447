"""Signing in, the overview and the nodes, in a browser."""

from browser import card, press, rows, sign_in, visit
from harness import noise, throwaway
from playwright.sync_api import expect


def test_a_token_signs_in_and_stays_out_of_urls_and_scripts(page, plain):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(plain.url)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")

    sign_in(page, plain)
    page.reload()
    expect(page.get_by_role("group", name="Live datanodes")).to_contain_text("3 of 3")
    assert not any(plain.token in url for url in urls)
    assert page.evaluate("[localStorage.length, sessionStorage.length]") == [0, 0]
    assert [it["httpOnly"] for it in page.context.cookies()] == [True]

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.context.cookies() == []


def test_a_name_signs_in_with_that_users_rights(page, plain, folder):
    plain.run("-chmod", "700", folder)
    visit(page, plain, f"/files{folder}")
    page.get_by_label("Or a user name").fill("bob")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Permission denied")

    page.get_by_role("link", name="Files").last.click()
    page.locator("input[type=file]").set_input_files(__file__)
    expect(page.get_by_label("Uploads").get_by_role("alert")).to_contain_text("Permission denied")
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_text("Only a superuser sees")).to_be_visible()


def test_a_session_that_has_ended_asks_for_a_token_again(page, plain):
    sign_in(page, plain, "/nodes")
    expect(rows(page, "Datanodes")).to_have_count(3)
    page.context.clear_cookies()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_the_theme_follows_the_system_until_one_is_chosen(page, plain):
    light, dark = "rgb(245, 246, 249)", "rgb(15, 18, 24)"
    visit(page, plain, "/")
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    press(page, page.get_by_role("button", name="Light / dark"))
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_trouble_appears_with_its_fix_and_the_page_outlasts_the_gateway(page):
    with throwaway() as cluster:
        cluster.run("-put", "-", "/a", stdin=noise(100_000))
        sign_in(page, cluster)
        expect(page.get_by_role("group", name="Live datanodes")).to_contain_text("3 of 3")
        cluster.run("cluster", "kill", "datanode-2")
        expect(page.get_by_text("dfs cluster restart datanode-2")).to_be_visible()
        expect(page.get_by_text("1 block has too few replicas")).to_be_visible()
        expect(card(page, "Throughput").locator("path.trace:not([d=''])")).to_have_count(2)

        visit(page, cluster, "/files/a")
        expect(rows(page, "Blocks")).to_contain_text("datanode-2 (no answer)")
        visit(page, cluster, "/nodes")
        expect(rows(page, "Datanodes").first).to_contain_text("silent")

        cluster.run("cluster", "kill", "gateway")
        expect(page.get_by_role("alert")).to_contain_text("The gateway does not answer")
        cluster.run("cluster", "start")
        expect(rows(page, "Datanodes").get_by_text("in service")).to_have_count(3)
        expect(page.get_by_role("alert")).to_have_count(0)
