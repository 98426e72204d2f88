"""A comparison, a replay or a sweep as one HTML page that needs nothing else."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from nextclick.experiments.charts import charts, colour
from nextclick.experiments.comparison import Comparison
from nextclick.experiments.replay import Replay
from nextclick.experiments.tuning.record import Sweep
from nextclick.recommender.card import metric_text
from nextclick.storage.files import write_whole
from nextclick.storage.paths import Location
from nextclick.version import __version__


def write_report(path: Location, report: Comparison | Replay | Sweep) -> None:
    pages = Environment(loader=PackageLoader(__package__, "pages"), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"count": "{:,}".format, "points": lambda share: f"{100 * share:.2f}"}
    page = pages.get_template(f"{type(report).__name__.lower()}.html").render(
        **dict(report),
        report=report,
        charts=charts(report),
        colour=colour,
        metric_text=metric_text,
        release=__version__,
    )
    write_whole(path, page.encode())
