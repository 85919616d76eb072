"""Self-contained HTML pages: `page` is the frame, `charts` draws, and `replay` fills both from a result."""

from typing import TYPE_CHECKING

from streamml.core.lazy import lazy_exports

if TYPE_CHECKING:
    from streamml.report.replay import render_report, write_report

__all__ = ["render_report", "write_report"]

__getattr__ = lazy_exports(__name__, render_report="replay", write_report="replay")
