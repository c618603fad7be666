"""Computes a value on a worker that dask-jobqueue submits."""
import os

from dask.distributed import Client
from dask_jobqueue import SLURMCluster

if __name__ == "__main__":
    with SLURMCluster(
        cores=1,
        memory="500MB",
        scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"],
    ) as cluster:
        cluster.scale(jobs=1)
        with Client(cluster) as client:
            print(client.submit(lambda: os.environ["SLURM_JOB_ID"]).result())
