"""Every target, by name."""

from streamml.engine import catalog
from tests.formats.runs import RUNS
from tests.formats.subjects import SUBJECTS
from tests.fuzz import files, texts

TARGETS = {
    **{f"model:{name}": files.model_target(case) for name, case in SUBJECTS.items()},
    **{
        f"checkpoint:{name}": files.folder_target(run, "checkpoint.sml", files.change_checkpoint)
        for name, run in RUNS.items()
        if name != "spamd"
    },
    "journal:serve": files.folder_target(RUNS["serve"], "journal", files.change_journal),
    "journal:spamd": files.folder_target(RUNS["spamd"], "spam.sml.journal", files.change_journal),
    **{f"spec:{name}": texts.spec_target(name) for name in catalog.MODELS},
    "job": texts.job_target,
    "spamd": texts.spamd_target,
}
