"""The manual's commands and code, run as they stand on small made-up files."""

import re
import shlex
import shutil
import subprocess
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_command

import nextclick
from nextclick.catalogue.reading import read_catalogue
from nextclick.cli.main import app
from nextclick.experiments.tuning.space import search_space
from nextclick.logs.synthetic import shop_log
from nextclick.serving.app import check
from nextclick.serving.server import running
from nextclick.training.recipes import setting_of
from nextclick_models.registry import DEFAULT_MODEL, model_type
from online_support import learner_of, post
from results_support import Site
from support import train_in_process

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BRIEF = ["epochs=1", "warm_epochs=1", "ranker_epochs=1", "min_steps=2"]
FEWER = {"tune": ["--trials", "1"], "replay": ["--seeds", "1", "--chunks", "2"]}  # a later option overrules an earlier


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def lines(page):
    return [
        line.removeprefix("$ ").removesuffix(" &") for text in blocks(page, "", "console") for line in text.splitlines()
    ]


@pytest.fixture(scope="module")
def files(local_ray, tmp_path_factory):
    folder, log = tmp_path_factory.mktemp("manual"), shop_log(400)
    log["timestamp"] += pd.to_timedelta(log["session_id"].str[1:].astype(int), "h")
    for name in "clicks.csv", "next-week.csv", "visits.csv", "train-item-views.csv":
        log.to_csv(folder / name, index=False)
    log[:1200].to_parquet(folder / "train.parquet")
    log[1200:].to_parquet(folder / "test.parquet")
    for split in "diginetica", "gowalla-cf":
        (folder / split).mkdir()
        for name in "train.parquet", "test.parquet":
            shutil.copy(folder / name, folder / split)
    (folder / "logs").mkdir()
    log.assign(event="view").to_csv(folder / "logs/1.csv.gz", index=False)
    checkins = log.assign(north=1.5, east=2.5)[["user_id", "timestamp", "north", "east", "item_id"]]
    checkins.to_csv(folder / "checkins.txt", sep="\t", header=False, index=False)
    log.assign(quantity=1, price=9.5).rename(columns={"session_id": "order_id"}).to_csv(
        folder / "orders.csv", index=False
    )
    (folder / "ga4").mkdir()
    log.to_parquet(folder / "ga4/1.parquet")
    log.to_json(folder / "ga4/events_1.json.gz", orient="records", lines=True, date_format="iso")
    ids = log["item_id"].unique()
    fields = {"title": ids, "category": "Camping > Tents", "brand": [item[-2:] for item in ids], "tags": "sale"}
    pd.DataFrame({"id": ids, "price": range(len(ids)), **fields}).to_csv(folder / "products.csv", index=False)
    (folder / "placements.yaml").write_text(blocks(ROOT / "docs/rules.md", "yaml")[0])
    dataset = nextclick.prepare(log, folder / "dataset")
    shutil.copytree(ROOT / "jobs", folder / "jobs")
    for _ in range(3):
        train_in_process(dataset, folder / "shop", "s-pop")
    post(learner_of(folder / "shop"), [log["item_id"].unique()[:3].tolist()])
    nextclick.export_events(folder / "shop", folder / "posted.parquet")
    site = Site(folder / "shop")
    site.serve("s1", ["tent-01"])
    site.send()
    site.recorder.close()
    site.log.close()
    return folder


def shortened(words):
    """The same command, with little training."""

    def changes(entry):
        fields = model_type(entry.split(":")[0]).settings_type.model_fields
        return [change for change in BRIEF if setting_of(change)[0] in fields]

    def brief(entry):
        return ":".join([entry, *changes(entry)])

    if words[0] in ("train", "tune"):
        model = words[1 + words.index("--model")] if "--model" in words else DEFAULT_MODEL
        words = [*words, *(f"--set={setting}" for setting in changes(model))]
    elif words[0] in ("compare", "replay"):
        place = 1 + words.index("--models" if words[0] == "compare" else "--model")
        words = [*words[:place], ",".join(map(brief, words[place].split(","))), *words[place + 1 :]]
    return [*words, *FEWER.get(words[0], [])]


def follow(page, monkeypatch, url):
    """All pages ask one server. Those that they would start are checked as far as their start."""
    monkeypatch.setattr("nextclick.serving.server.serve_until_stopped", lambda service, address: check(service))
    monkeypatch.setattr("nextclick.serving.server._running", lambda service, _: check(service) or nullcontext(url))
    for line in lines(page):
        if line.startswith("nextclick "):
            assert not app(shortened(shlex.split(line, comments=True)[1:]), standalone_mode=False), line
        elif line.startswith("curl "):
            call = line.replace("localhost:8000", f"-sS --noproxy '*' --fail-with-body {url}")
            assert subprocess.check_output(call, shell=True).startswith(b"{"), line
        elif line.startswith("rm "):
            subprocess.check_call(line, shell=True)
        elif job := re.search(r"python jobs/(\w+)\.py (.*)", line):  # tests/cluster submits such jobs
            assert get_command(app).commands[job[1]].make_context(job[1], job[2].split()).params, line


def test_commands_and_code_run(files, training_here, tmp_path, monkeypatch, subtests):
    monkeypatch.setattr(
        "nextclick.train", partial(nextclick.train, settings=dict(map(setting_of, BRIEF))), raising=False
    )
    options = {"online": True, "event_log": tmp_path / "events", "catalogue": files / "products.csv"}
    with running(files / "shop", port=0, placements=files / "placements.yaml", **options) as url:
        for page in PAGES:
            monkeypatch.chdir(shutil.copytree(files, tmp_path / page.stem))
            with subtests.test(f"The commands of {page.name}"):
                follow(page, monkeypatch, url)
            with subtests.test(f"The code of {page.name}"):
                exec("\n".join(blocks(page, "python")), {})


def test_example_files_are_read(tmp_path):
    (tmp_path / "space.yaml").write_text(blocks(ROOT / "docs/clusters.md", "yaml")[0])
    assert search_space("gru", "default", {}, tmp_path / "space.yaml")["cosine_scale"] == [None, 14]
    [catalogue] = [text for text in blocks(ROOT / "docs/catalogue.md", "") if text.startswith("id,")]
    (tmp_path / "products.csv").write_text(catalogue)
    assert read_catalogue(tmp_path / "products.csv").items["available"].to_pylist() == [True, False]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.is_file(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
