# A job that needs more time than one attempt gets. At each timeout it saves and runs again.
# Each attempt has a new scratch folder, so on a cluster CHECKPOINTS must be one that nodes share.
id: checkpoint
command: python3 train.py
env: {CHECKPOINTS: /tmp}
timeout: 3s
on_timeout: requeue
active_deadline: 5m
stall_timeout: 1m
files:
  train.py: |
    import os
    import signal
    import sys
    import time
    from pathlib import Path

    EPOCHS = 10
    checkpoint = Path(os.environ["CHECKPOINTS"], f"{os.environ['KLAMM_UID']}.epoch")
    must_stop = False


    def on_sigterm(number, frame):
        global must_stop
        must_stop = True


    signal.signal(signal.SIGTERM, on_sigterm)
    done = int(checkpoint.read_text()) if checkpoint.exists() else 0
    print(f"starting after epoch {done}", flush=True)
    while done < EPOCHS and not must_stop:
        time.sleep(0.5)
        done += 1
        Path(os.environ["KLAMM_PROGRESS_FILE"]).write_text(f"{done / EPOCHS} epoch {done}\n")

    # It is renamed into place, so that a kill cannot leave half of a checkpoint.
    checkpoint.with_suffix(".new").write_text(str(done))
    checkpoint.with_suffix(".new").replace(checkpoint)
    if must_stop:
        sys.exit(75)
    Path(os.environ["KLAMM_RESULT_FILE"]).write_text(f"{done} epochs")
