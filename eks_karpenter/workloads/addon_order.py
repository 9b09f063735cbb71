"""The order in which EKS add-ons and Helm charts are installed."""

from eks_karpenter.settings import EksSettings
from eks_karpenter.settings.addons import PREREQUISITES
from eks_karpenter.workloads.addons import Addons
from eks_karpenter.workloads.user_charts import UserCharts


def order_addons(addons: Addons, charts: UserCharts, settings: EksSettings) -> None:
    """Makes the charts wait for the add-ons, and each add-on wait for its prerequisite.

    An add-on that needs a chart is the exception: it is installed after that chart and before the next chart.
    """
    needed_charts = {name: chart for name in addons.added if (chart := _needed_chart(name, settings))}
    charts.node.add_dependency(
        *(child for child in addons.node.children if child.node.id not in needed_charts)
    )
    releases = list(charts.releases)
    for name, release in needed_charts.items():
        addons.added[name].node.add_dependency(charts.releases[release])
        for later in releases[releases.index(release) + 1 :]:
            charts.releases[later].node.add_dependency(addons.added[name])
    for name, prerequisite in PREREQUISITES.items():
        if name in addons.added and prerequisite in addons.added:
            addons.added[name].node.add_dependency(addons.added[prerequisite])


def _needed_chart(addon: str, settings: EksSettings) -> str | None:
    """Returns the name of the release that must be installed before `addon`, or None."""
    prerequisite = PREREQUISITES.get(addon)
    prerequisite_releases = (
        name for name, chart in settings.charts.items() if chart.chart_name(name) == prerequisite
    )
    return settings.addons[addon].after_chart or next(prerequisite_releases, None)
