"""The report in headless Chromium, driven with real pointer events over its debugging pipe."""

import json
import select
import shutil
import subprocess

import pytest
from graph_text import fixture
from onnx_graphs import UNBOUNDED, load
from report_pages import HOSTILE, chain

import tensorplan as tp
from tensorplan import report
from tensorplan._text import format_bytes

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")


class Browser:
    def __init__(self, folder):
        self.folder, self.session, self.calls, self.events, self.unread = folder, None, 0, [], b""
        # Chromium reads commands from descriptor 3 and answers on 4.
        flags = "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --disable-background-networking"
        flags += " --disable-component-update --no-first-run --hide-scrollbars --remote-debugging-pipe"
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM, *flags.split()]
        command += [f"--user-data-dir={folder / 'profile'}", "about:blank"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium does not answer"
            chunk = self.process.stdout.read(1 << 16)
            assert chunk, "Chromium has stopped"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": params}
        self.process.stdin.write(
            json.dumps(message | ({"sessionId": self.session} if self.session else {})).encode() + b"\0"
        )
        while (answer := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, page, width=1200, height=1000, scheme="light"):
        path = self.folder / f"{self.calls}.html"
        path.write_text(page)
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def value(self, expression):
        """What an expression gives once the page has drawn its next frame."""
        script = f"new Promise(requestAnimationFrame).then(() => {expression})"
        answer = self.call("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def text(self, id):
        return self.value(f"byId('{id}').innerText")

    def mouse(self, kind, chart, step, byte):
        box = f"{chart}.canvas.getBoundingClientRect()"
        x, y = self.value(f"[{box}.left + {chart}.x({step}), {box}.top + {chart}.y({byte})]")
        button = "none" if kind == "mouseMoved" else "left"
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button=button, clickCount=int(button == "left"))

    def hover(self, buffer):
        self.mouse("mouseMoved", "mapChart", (buffer.first + buffer.last + 1) / 2, buffer.offset + buffer.bytes / 2)
        assert not self.value("byId('tip').hidden")
        return self.text("tip")

    def close(self):
        self.process.stdin.close()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
            self.process.stdout.close()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def browser(running):
    """Whatever a test does, the page raises nothing, breaks no policy and fetches nothing."""
    yield running
    assert not running.seen("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
    assert len(running.seen("Network.requestWillBeSent")) == 1


def opened(browser, model, *, window=None, **options):
    plan = model.plan(**options)
    browser.open(report.html(model, plan), **(window or {}))
    return plan


def test_hover_gives_the_buffer_under_the_pointer(browser):
    plan = opened(browser, fixture("transformer"))
    assert format_bytes(plan.arena_bytes) in browser.text("figures")
    for buffer in sorted(plan.buffers, key=lambda it: it.bytes)[-3:]:
        tip = browser.hover(buffer)
        assert tip.splitlines()[0] == buffer.values[0]
        assert " to ".join(map(str, sorted({buffer.first, buffer.last}))) in tip.splitlines()
        assert format_bytes(buffer.offset) in tip


@pytest.mark.parametrize("in_place", [False, True])
def test_the_modules_add_up_to_the_live_bytes_at_every_step(browser, in_place):
    plan = opened(browser, fixture("transformer"), in_place=in_place)
    assert browser.text("picked") == f"Tensors live at the peak: {format_bytes(plan.peak_bytes)}"
    sums = "plan.steps.map((_, at) => [...moduleTree(at).children.values()].reduce((sum, it) => sum + it.bytes, 0))"
    assert browser.value(sums) == plan.live_bytes
    browser.mouse("mousePressed", "liveChart", 2.5, 1)
    browser.mouse("mouseReleased", "liveChart", 2.5, 1)
    assert browser.text("picked-node").startswith("Step 2 ")
    assert browser.text("picked").endswith(format_bytes(plan.live_bytes[2]))


def tiles(browser):
    return dict(browser.value("[...byId('figures').children].map((it) => [it.firstChild.innerText, it.innerText])"))


def colour_at(browser, step, byte):
    """Which of the live chart's lines passes within two pixels of a point."""
    # Chromium warns of repeated reads from one canvas, so each is from a copy.
    copy = f"pen.drawImage(liveChart.canvas, -Math.round(liveChart.x({step})), 2 - Math.round(liveChart.y({byte})))"
    read = f"(pen) => ({copy}, [...pen.getImageData(0, 0, 1, 5).data])"
    pixels = bytes(browser.value(f"({read})(new OffscreenCanvas(1, 5).getContext('2d'))"))
    for name in ("--budget", "--file", "--plan"):
        line = bytes.fromhex(browser.value(f"liveChart.colour('{name}')").strip(" #"))
        for at in range(0, len(pixels), 4):
            if pixels[at + 3] > 150 and max(abs(a - b) for a, b in zip(pixels[at : at + 3], line, strict=True)) < 24:
                return name
    return None


def test_the_peak_is_grouped_as_in_the_terminal(browser):
    model = fixture("transformer")
    peak = model.peak(opened(browser, model))
    shown = browser.value(
        "[...byId('by-operator').children].map((it) => [0, 2].map((at) => it.children[at].innerText))"
    )
    assert shown == [[name, format_bytes(size)] for name, size in peak.by_operator.items()]
    assert browser.value("byId('by-module').childElementCount") == len(peak.by_module)


def test_no_tile_repeats_a_number(browser):
    opened(browser, chain(["a", "b"]))
    assert list(tiles(browser)) == ["Arena", "Footprint"]


def test_a_budget_is_drawn_where_it_leaves_the_arena(browser):
    model = chain(["a", "b"])
    browser.open(report.html(model, model.plan(), budget="2.5KiB"))
    assert "512 B over it" in tiles(browser)["Budget"]
    assert (colour_at(browser, 0.5, 1536), colour_at(browser, 0.5, 1300)) == ("--budget", None)


def test_a_budget_counts_what_tflite_micro_adds_to_the_arena(browser):
    model = fixture("camera.tflite")
    plan = model.plan()
    resident = plan.footprint.weights + tp.tflite.report(model, plan).arena_bytes
    browser.open(report.html(model, plan, budget=resident - 1))
    assert "1 B over it" in tiles(browser)["Budget"]
    assert browser.value("arenaBudget") == plan.arena_bytes - 1


def test_an_earlier_plan_of_other_steps_is_drawn_beside_this_one(browser):
    model = chain(["a"])
    browser.open(report.html(model, model.plan(), before=chain(list("abcd")).plan()))
    assert "50% lower" in tiles(browser)["Arena before"]
    assert [colour_at(browser, 0.1, 2048), colour_at(browser, 0.9, 2048)] == [None, "--file"]


def test_an_incomplete_plan_says_so_and_names_what_to_bound(browser):
    plan = opened(browser, load(UNBOUNDED))
    assert f"at least {format_bytes(plan.arena_bytes)}" in tiles(browser)["Arena"]
    assert "lower bound" not in tiles(browser)["Arena"]
    assert plan.needs_bounds[0] in browser.text("incomplete")
    opened(browser, load(UNBOUNDED), bounds={plan.needs_bounds[0]: 9})
    assert browser.value("byId('incomplete').hidden")


def test_a_bounded_dim_is_shown_with_its_bound(browser):
    plan = opened(browser, fixture("masked"), shapes={"x": (64, 8)})
    assert "float32[<=64, 8]" in browser.hover(next(it for it in plan.buffers if "index" in it.values))


def test_hostile_names_stay_text(browser):
    plan = opened(browser, chain(HOSTILE))
    for buffer in plan.buffers:
        assert browser.hover(buffer).splitlines()[0] == buffer.values[0]
    assert browser.value("[document.scripts.length, document.images.length, 'hacked' in window]") == [2, 0, False]


def test_one_of_5000_buffers_is_reached_by_zooming(browser):
    plan = opened(browser, chain([f"v{index}" for index in range(5000)]))
    assert browser.text("shown") == "5,000 of 5,000 buffers drawn."
    assert browser.value("document.querySelectorAll('*').length") < 300
    for kind, step in (("mousePressed", 3000), ("mouseMoved", 3100), ("mouseReleased", 3100)):
        browser.mouse(kind, "liveChart", step, 1)
    assert browser.value("view.steps") == pytest.approx([3000, 3100], abs=6)
    assert browser.hover(next(it for it in plan.buffers if it.values == ["v3050"])).startswith("v3050")
    browser.value("[byId('zoom-reset').click(), byId('find').focus()]")
    browser.call("Input.insertText", text="V499")
    assert browser.text("shown") == "11 of 5,000 buffers found."


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_follows_the_colour_scheme_and_fits_a_phone(browser, scheme):
    opened(browser, chain(["long_" * 60, "b"]), window={"width": 360, "scheme": scheme})
    red = browser.value("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == (scheme == "dark")
    assert browser.value("document.documentElement.scrollWidth") <= 360


def test_a_graph_without_nodes_is_drawn(browser):
    opened(browser, chain([]))
    assert browser.text("shown") == "0 of 0 buffers drawn."


def test_the_notebook_view_is_cut_off_from_its_page(browser):
    model = chain(HOSTILE)
    browser.open("<!DOCTYPE html>" + report.notebook(model, model.plan()))
    assert browser.value("[...document.body.children].map((it) => [it.tagName, it.contentDocument])") == [
        ["IFRAME", None]
    ]
