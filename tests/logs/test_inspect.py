import json
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from logs.log_files import write
from nextclick.cli.inspect import inspect
from nextclick.errors import UserError

LOG = "session,user,item,time\n2,,b,20\n1,ann,a,10\n1,ann,c,40\n1,ann,a,40\n2,,,21\n"


def run(*arguments):
    app = typer.Typer()
    app.command()(inspect)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def figures(*arguments, names=("clicks", "sessions", "items", "users", "rejected_rows")):
    report = json.loads(run(*arguments, "--json"))
    return [report[name] for name in names]


def test_figures(tmp_path):
    path = write(tmp_path, LOG)
    assert figures(path) == [4, 2, 3, 1, 1]
    assert figures(path, names=["preview", "repeat_clicks", "equal_times"]) == [[["a", "c", "a"], ["b"]], 1, 1]


def test_text_shows_the_reading_and_the_bad_rows(tmp_path):
    text = run(write(tmp_path, LOG))
    assert all(part in text for part in ("separated by commas", "Unix seconds", "line 6: no item", "a > c > a"))


def test_a_partial_reading_says_so(tmp_path):
    files = [write(tmp_path, LOG, name) for name in ("a.csv", "b.csv")]
    assert figures(*files, "--max-rows", 5, names=["complete", "clicks"]) == [False, 4]


def test_options_reach_the_reader(tmp_path):
    path = write(tmp_path, "x,a,0\nx,b,100\n")
    columns = ["--no-header", "--user-column", 1, "--item-column", 2, "--time-column", 3]
    assert figures(path, *columns, "--session-gap", "90s") == [2, 2, 2, 1, 0]


@pytest.mark.parametrize("option", ["--session-gap", "--max-bad-share", "--format", "--time-format", "--delimiter"])
def test_a_wrong_value_names_its_option(option, tmp_path):
    with pytest.raises(UserError, match=f"^{option}: "):
        run(write(tmp_path, LOG), option, "sooner")


def test_neither_ray_nor_torch_is_imported(tmp_path):
    script = (
        "import sys; from nextclick.cli.inspect import inspect; light = not {'pyarrow', 'pandas'} & set(sys.modules);"
        "inspect(logs=sys.argv[1:]); print(light, {'ray', 'torch'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script, write(tmp_path, LOG)], capture_output=True, text=True)
    assert done.stdout.endswith("True set()\n"), done.stderr


@pytest.mark.parametrize(
    ("file", "options", "expected"),
    [
        ("diginetica-train-item-views.csv", "", {"clicks": 12391, "sessions": 2986, "items": 7139}),
        ("yoochoose-100k.tsv", "", {"clicks": 70278, "sessions": 17794, "items": 2933}),
        (
            "gowalla-checkins.txt",
            "--user-column 1 --time-column 2 --item-column 5",
            {"clicks": 10000, "users": 48, "items": 6541},
        ),
        ("otto.jsonl", "", {"clicks": 862, "sessions": 20, "items": 510}),
        ("otto.jsonl", "--events clicks", {"clicks": 800, "other_events": 62}),
    ],
)
def test_raw_logs_as_published(file, options, expected, real_data):
    assert figures(real_data / "raw" / file, *options.split(), names=expected) == list(expected.values())
