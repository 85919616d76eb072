import shutil

import pyarrow.parquet

from replay import demo


def test_the_demo_runs_every_job_file(tmp_path, capsys):
    jobs, output = shutil.copytree(demo.JOBS, tmp_path / "replay" / "jobs"), tmp_path / "build" / "demo"
    assert demo.main(jobs, output, n_rows=8000) == 0
    assert capsys.readouterr().out.count("(no skill)") == 3
    assert "Calibration" in (output / "clicks.html").read_text()
    assert pyarrow.parquet.read_metadata(output / "late-predictions.parquet").num_rows == 2000
