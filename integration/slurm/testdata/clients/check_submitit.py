"""Runs a call, an array and a checkpointing callable through submitit."""
import pathlib
import time

import submitit


class Interrupted(submitit.helpers.Checkpointable):
    def __call__(self):
        runs = pathlib.Path("runs")
        with runs.open("a") as file:
            file.write("x")
        if runs.read_text() == "x":
            time.sleep(600)
        return runs.read_text()


executor = submitit.AutoExecutor("submitit", cluster="slurm")
executor.update_parameters(timeout_min=10)
call = executor.submit(pow, 2, 5)
array = executor.map_array(pow, [1, 2, 3], [2, 2, 2])
interrupted = executor.submit(Interrupted())
while not pathlib.Path("runs").exists():
    time.sleep(0.1)
interrupted._interrupt()
print(call.result(), [job.result() for job in array], interrupted.result())
