"""`streamml.replay`: the engine and the report behind one call."""

import signal
from typing import Any

from streamml.engine.driver import run
from streamml.engine.job_file import make_job
from streamml.engine.result import Result


def replay(source: Any, model: Any = None, **settings: Any) -> Result:
    """Predict each row of a stream, then learn from it, and return the models and their scores.

    Parameters
    ----------
    source
        Whatever `streamml.read` takes, or a job file.
    model
        A model, which learns in place; a spec such as "logistic:l2=1e-6"; or a list or dict of these.
    settings
        The flags of `streamml replay`, such as `label=`, `id=` and `checkpoint=`. `--from` is `from_=`.

    Examples
    --------
    >>> import pyarrow as pa
    >>> log = pa.table({"site": ["news", "shop"] * 20, "clicked": [1, 0] * 20})
    >>> result = replay(log, label="clicked")
    >>> result.rows, result.model.predict_one({"site": "news"})
    (40, True)
    """
    job = make_job(source, {"model": model, **settings})
    result = run(job)
    if result.stopped_by:
        signal.raise_signal(result.stopped_by)  # the checkpoint is safe, so the signal may do its usual work
    elif job.report:
        from streamml.report import write_report

        write_report(result, job.report)
    return result
