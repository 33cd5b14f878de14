"""Writes made-up readings of twelve pumps: sensors.csv with their state, and today.csv without."""

from pathlib import Path

import numpy as np
import polars as pl

STATES = {"ok": (60, 2.0, 4.0, 11), "worn": (64, 3.1, 3.9, 12), "blocked": (69, 2.3, 5.0, 14)}
NOISE = np.array([2.0, 0.3, 0.25, 0.7])


def readings(seed: int, hours: int) -> pl.DataFrame:
    rng, pump = np.random.default_rng(seed), np.repeat(np.arange(12), hours)
    state = rng.choice(list(STATES), len(pump), p=[0.7, 0.2, 0.1])
    own = np.random.default_rng(0).normal(size=(12, 4))[pump]  # each pump reads a little off
    values = [STATES[name] for name in state] + (rng.normal(size=own.shape) + own) * NOISE
    values[17, 0], values[-5, 2] = 140, 0  # two faulty sensors
    time = np.datetime64("2026-03-01T00:00:00", "ms") + np.tile(np.arange(hours), 12) * 3_600_000
    frame = pl.DataFrame({"time": time, "pump": [f"P{number:02}" for number in pump]})
    measured = pl.DataFrame(values.round(2), ["temperature", "vibration", "pressure", "current"])
    return frame.hstack(measured).with_columns(state=state)


for name, frame in (("sensors", readings(1, 40)), ("today", readings(2, 2).drop("pump", "state"))):
    frame.write_csv(Path(__file__).with_name(f"{name}.csv"), datetime_format="%F %R")
