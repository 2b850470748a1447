"""The file browser, in a browser."""

import struct
import zlib

import pytest
from browser import MARKUP, assert_nothing_injected, card, press, rows, sign_in, visit
from harness import MIB, noise
from playwright.sync_api import expect


def png(width):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, 1, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes(1 + width)))
    return b"\x89PNG\r\n\x1a\n" + head + pixels + chunk(b"IEND", b"")


def choose(page, name, data):
    with page.expect_file_chooser() as chooser:
        press(page, page.get_by_role("button", name="Upload", exact=True))
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": data})


def test_the_keyboard_uploads_replaces_and_downloads_a_file(page, plain, folder):
    name, data = "a b+%41#?é.bin", noise(2 * MIB + 5)
    sign_in(page, plain.as_user("ann"), f"/files{folder}")
    expect(page.get_by_text("This directory is empty")).to_be_visible()
    choose(page, name, b"old")
    expect(rows(page, "Entries")).to_contain_text("ann:")
    choose(page, name, data)
    expect(page.get_by_role("alert")).to_contain_text("already exists")
    assert plain.run("-cat", f"{folder}/*") == b"old"
    press(page, page.get_by_role("button", name="Replace"))
    expect(rows(page, "Entries")).to_contain_text("2 MiB")
    expect(page.get_by_role("progressbar").last).to_have_attribute("aria-valuenow", "100")

    press(page, page.get_by_role("link", name=name))
    expect(page.get_by_label("Contents")).to_contain_text(f"00000000  {data[:16].hex(' ')}")
    expect(rows(page, "Blocks")).to_contain_text(["datanode-1, datanode-2, datanode-3"] * 3)
    with page.expect_download() as download:
        press(page, page.get_by_role("link", name="Download"))
    assert (download.value.suggested_filename[:8], download.value.path().read_bytes()) == (
        name[:8],
        data,
    )


def test_many_uploads_are_counted_and_only_failures_stay_listed(page, plain, folder):
    plain.run("-put", "-", f"{folder}/part-55", stdin=b"old")
    sign_in(page, plain, f"/files{folder}")
    files = [{"name": f"part-{it}", "mimeType": "text/plain", "buffer": b"x"} for it in range(60)]
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload", exact=True).click()
    chooser.value.set_files(files)
    tray = page.locator("#uploads")
    expect(tray).to_contain_text("59 of 60 stored")
    expect(tray.get_by_role("progressbar")).to_have_count(0)
    tray.get_by_role("button", name="Replace").click()
    expect(tray).to_contain_text("60 of 60 stored")


def test_a_large_text_shows_its_start_and_its_end(page, plain, folder):
    lines = "".join(f"línea {number}\r\n" for number in range(100_000))
    plain.run("-put", "-", f"{folder}/log", stdin=lines.encode("utf-8-sig"))
    sign_in(page, plain, f"/files{folder}/log")
    expect(card(page, "Preview")).to_contain_text("64 KiB of 1.3 MiB")
    assert page.get_by_label("Contents").text_content().startswith("línea 0\r\n")
    page.get_by_role("button", name="End").click()
    expect(page.get_by_label("Contents")).to_contain_text("línea 99999")


def test_a_late_answer_for_the_end_is_not_shown_as_the_start(page, plain, folder):
    plain.run("-put", "-", f"{folder}/log", stdin=b"first\n" + b"more\n" * 20_000)
    sign_in(page, plain, f"/files{folder}/log")
    expect(page.get_by_label("Contents")).to_contain_text("first")
    # Holds the next request, and says when the page has done with its answer.
    page.evaluate("""() => {
        const usual = window.fetch;
        window.fetch = () => {
            window.fetch = usual;
            return new Promise((answer) => {
                window.release = () => new Promise((done) => answer({
                    ok: true,
                    arrayBuffer() {
                        setTimeout(done);
                        return new TextEncoder().encode("last").buffer;
                    },
                }));
            });
        };
    }""")
    page.get_by_role("button", name="End").click()
    with page.expect_request_finished(lambda it: "api/content" in it.url):
        page.get_by_role("button", name="Start").click()
    page.evaluate("() => window.release()")
    assert page.get_by_label("Contents").text_content().startswith("first")


def test_names_stay_text_and_no_file_runs_as_a_page(page, plain, folder):
    script = "<script>localStorage.ran = true</script>"
    drawing = f'<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7">{script}</svg>'
    files = {"a.html": (script + MARKUP).encode(), "a.svg": drawing.encode(), "a.png": png(7)}
    files["fake.png"] = files["a.html"]
    for name, data in files.items():
        plain.run("-put", "-", f"{folder}/{name}", stdin=data)

    sign_in(page, plain, f"/files{folder}")
    page.get_by_role("button", name="New directory").click()
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.keyboard.press("Enter")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)
    assert_nothing_injected(page)

    for name, data in files.items():
        visit(page, plain, f"/files{folder}/{name}")
        if name in ("a.svg", "a.png"):
            expect(page.get_by_alt_text(name)).to_have_js_property("naturalWidth", 7)
        else:
            expect(page.get_by_label("Contents")).to_have_text(script + MARKUP)
        assert_nothing_injected(page)
        # As if someone had been sent the link.
        link = page.get_by_role("link", name="Download").get_attribute("href")
        with page.expect_download() as download:
            page.evaluate("link => { location = link }", link)
        assert download.value.path().read_bytes() == data
    assert page.evaluate("localStorage.ran") is None


@pytest.mark.parametrize("size", [250, pytest.param(100_000, marks=pytest.mark.large)])
def test_a_directory_is_shown_a_page_at_a_time(page, plain, folder, tmp_path, size):
    names = [f"part-{number:06}" for number in range(size)]
    for name in names:
        (tmp_path / name).touch()
    plain.run("-put", tmp_path, f"{folder}/many")
    sign_in(page, plain, f"/files{folder}/many")
    shown = rows(page, "Entries").locator("td:first-child")
    expect(page.get_by_text(f"{size:,} entries")).to_be_visible()
    expect(shown).to_have_text(names[:100])
    page.get_by_role("button", name="Next").click()
    expect(shown).to_have_text(names[100:200])
    expect(page.get_by_role("button", name="Next")).to_be_focused()
    page.get_by_role("button", name="Previous").click()
    expect(shown).to_have_text(names[:100])

    page.keyboard.press("/")
    page.keyboard.type(names[-20][:-1] + "\n")
    expect(shown).to_have_text(names[-20:])
    expect(page.get_by_role("button", name="Next")).to_be_disabled()
