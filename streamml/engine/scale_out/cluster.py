"""Starting or joining a Dask cluster, and waiting for its answers."""

import contextlib
import logging
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from streamml.core.errors import InputError, StreammlError, import_extra

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 120  # for which a cluster may be without workers
_POLL_SECONDS = 0.25
_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "1 TB",  # patches are megabytes by design
    "distributed.scheduler.work-stealing": False,  # a partition that moves must reopen its files
    "distributed.worker.profile.enabled": False,
}


@contextlib.contextmanager
def local_cluster(n_workers: int) -> Iterator[Any]:
    """One-thread worker processes. Everything listens on 127.0.0.1 alone, on ports that are free."""
    distributed = import_extra("distributed", "dask")
    with (
        import_extra("dask", "dask").config.set(_SETTINGS),
        tempfile.TemporaryDirectory(prefix="streamml-", ignore_cleanup_errors=True) as scratch,
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            processes=True,  # the in-process mode looks up this machine's outside address
            host="127.0.0.1",
            dashboard_address=None,
            # Even without a dashboard the scheduler serves HTTP, by default on every address.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,  # Dask's share for each worker would pause it for good beside a large table
            preload="import os; os.setpgrp()",  # Ctrl-C is for the driver, which stops them in good order
            local_directory=scratch,
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


class Workers:
    """The workers of the scheduler at `address`, or else `n_local` new ones, while `stack` is open."""

    def __init__(self, address: str | None, n_local: int, stack: contextlib.ExitStack) -> None:
        self._distributed = distributed = import_extra("distributed", "dask")
        stack.enter_context(import_extra("dask", "dask").config.set(_SETTINGS))
        target = address or stack.enter_context(local_cluster(n_local))
        nearby = not address or "127.0.0.1:" in address  # elsewhere, only the scheduler may be reachable
        try:
            self.client = distributed.Client(
                target, timeout=_CONNECT_SECONDS, set_as_default=False, direct_to_workers=nearby
            )
        except (OSError, ValueError) as error:
            cause = f"{error!s:.200}".partition("\n")[0]
            raise InputError(
                f"no Dask scheduler answers at --scheduler: {cause}; check the address"
            ) from None
        stack.callback(self.client.close)

    def addresses(self) -> list[str]:
        """Those of the living workers, after waiting for one if there is none."""
        with self._explaining():
            while not (addresses := sorted(self.client.nthreads())):
                self.client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        return addresses

    def submit(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """If that worker dies, Dask runs the task on another."""
        return self.client.submit(
            function, *arguments, workers=[worker], allow_other_workers=True, pure=False
        )

    def wait(self, futures: list[Any], keep_waiting: Callable[[], bool]) -> bool:
        """Wait until all are done or one has failed. Returns False if `keep_waiting` said no first."""
        with self._explaining():
            while pending := [future for future in futures if not future.done()]:
                if any(future.status == "error" for future in futures):
                    break
                try:
                    pending[0].exception(_POLL_SECONDS)
                except TimeoutError:
                    if not keep_waiting():
                        return False
                    self.addresses()
        return True

    def results(self, futures: list[Any]) -> list[Any]:
        """In the order given. A worker's own error is raised as it is."""
        with self._explaining():
            return list(self.client.gather(futures))

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        remedy = "mend that and run again; with --checkpoint the run goes on where it was"
        distributed = self._distributed
        try:
            yield
        except distributed.KilledWorker:
            raise StreammlError(
                f"workers keep dying on one task, perhaps short of memory; {remedy}"
            ) from None
        except TimeoutError:
            raise StreammlError(f"the Dask cluster has no workers; {remedy}") from None
        except (distributed.comm.CommClosedError, distributed.CancelledError):
            raise StreammlError(f"the Dask scheduler has gone; {remedy}") from None
