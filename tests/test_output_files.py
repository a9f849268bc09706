"""Where outputs go: a stream keeps what it held, and two outputs never share a file."""

import os
import subprocess
import sys

import pytest

import tensorplan as tp
from tensorplan._files import check_outputs, write_whole

needs_descriptors = pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="no /dev/fd")
WRITE = (
    "import sys; from tensorplan._files import write_whole; print('a'); write_whole(sys.argv[1], 'b\\n'); print('c')"
)


@needs_descriptors
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "log"])
@pytest.mark.parametrize(("mode", "kept"), [("a", "earlier\n"), ("w", "")])
def test_redirected_standard_output_is_written_to_and_not_replaced(tmp_path, name, mode, kept):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    with log.open(mode) as stream:
        subprocess.run([sys.executable, "-c", WRITE, name], stdout=stream, cwd=tmp_path, check=True)
    assert log.read_text() == kept + "a\nb\nc\n"


@needs_descriptors
def test_a_pipe_that_the_shell_opened_is_written_to():
    reading, writing = os.pipe()
    write_whole(f"/dev/fd/{writing}", "plan")
    os.close(writing)
    with open(reading) as pipe:
        assert pipe.read() == "plan"


@needs_descriptors
def test_a_stream_that_leads_to_an_input_is_refused(tmp_path):
    model = tmp_path / "model"
    model.write_text("model")
    with model.open("a") as stream, pytest.raises(tp.UsageError, match="is an input"):
        write_whole(f"/dev/fd/{stream.fileno()}", "plan", model)
    assert model.read_text() == "model"


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("other", ["plan", "./plan", "folder/../plan", "link"])
def test_two_outputs_with_one_file_are_refused(tmp_path, monkeypatch, other, exists):
    monkeypatch.chdir(tmp_path)
    os.mkdir("folder")
    os.symlink("plan", "link")
    if exists:
        write_whole("plan", "")
    check_outputs({"first": "plan", "second": "report", "third": None, "fourth": None})
    with pytest.raises(tp.UsageError, match="first and third both name plan"):
        check_outputs({"first": "plan", "second": "report", "third": other})
