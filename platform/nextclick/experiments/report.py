"""A comparison or a replay as one HTML page that needs nothing else."""

from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from nextclick.experiments.charts import charts, colour
from nextclick.experiments.comparison import Comparison
from nextclick.experiments.replay import Replay
from nextclick.recommender.card import metric_text
from nextclick.recommender.files import write_whole
from nextclick.recommender.versions import REPORT


def write_report(folder: Path, report: Comparison | Replay) -> None:
    pages = Environment(loader=PackageLoader(__package__, "pages"), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"count": "{:,}".format, "points": lambda share: f"{100 * share:.2f}"}
    page = pages.get_template(f"{type(report).__name__.lower()}.html").render(
        **dict(report),
        report=report,
        charts=charts(report),
        colour=colour,
        metric_text=metric_text,
        version=version("nextclick"),
    )
    write_whole(folder / REPORT, page.encode())
