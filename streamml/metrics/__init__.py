"""Fixed-size, mergeable metrics, cumulative or over a window."""

from typing import TYPE_CHECKING

from streamml.core.lazy import lazy_exports

if TYPE_CHECKING:
    from streamml.metrics.confusion import Accuracy, ConfusionMatrix
    from streamml.metrics.log_loss import LogLoss
    from streamml.metrics.ranking import PRAUC, ROCAUC
    from streamml.metrics.regression import MAE, RMSE

__all__ = ["MAE", "PRAUC", "RMSE", "ROCAUC", "Accuracy", "ConfusionMatrix", "LogLoss"]

# These subclass River's metrics, whose import takes most of a second. `scoreboard` does without them.
__getattr__ = lazy_exports(
    __name__,
    Accuracy="confusion",
    ConfusionMatrix="confusion",
    LogLoss="log_loss",
    MAE="regression",
    PRAUC="ranking",
    RMSE="regression",
    ROCAUC="ranking",
)
