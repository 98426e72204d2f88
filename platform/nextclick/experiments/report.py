"""A comparison as one HTML page that needs nothing else."""

from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from nextclick.experiments.charts import charts, colour
from nextclick.experiments.comparison import Comparison
from nextclick.recommender.card import metric_text
from nextclick.recommender.files import write_whole
from nextclick.recommender.folder import REPORT


def write_report(folder: Path, comparison: Comparison) -> None:
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"count": "{:,}".format, "points": lambda share: f"{100 * share:.2f}"}
    page = pages.get_template("report.html").render(
        **dict(comparison),
        other_metrics=comparison.other_metrics,
        charts=charts(comparison),
        colour=colour,
        metric_text=metric_text,
        version=version("nextclick"),
    )
    write_whole(folder / REPORT, page.encode(errors="replace"))
