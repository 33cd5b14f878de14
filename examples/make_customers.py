"""Writes customers.csv: made-up customers of four kinds, with ids, categories, dates and gaps."""

from pathlib import Path

import numpy as np
import polars as pl

KINDS = [  # rows, age, orders a year, basket, days since the last order, share on the paid plan
    (140, 27, 22, 24, 12, 0.25),
    (110, 46, 9, 115, 35, 0.55),
    (90, 58, 3, 42, 210, 0.05),
    (60, 39, 41, 88, 6, 0.95),
]

rng = np.random.default_rng(7)
kind = rng.permutation(np.repeat(np.arange(4), [row[0] for row in KINDS]))
age, orders, basket, idle, paid = np.array(KINDS)[kind, 1:].T
n = len(kind)
pl.DataFrame(
    {
        "customer_id": [f"{number:05}" for number in range(101, 101 + n)],
        "joined": np.datetime64("2021-01-01") + rng.integers(1500, size=n),
        "age": np.where(rng.random(n) < 0.02, np.nan, rng.normal(age, 4).round()),
        "orders_per_year": rng.poisson(orders),
        "basket": rng.normal(basket, 8).round(2),
        "days_since_order": np.abs(rng.normal(idle, 4 + idle / 8)).astype(int),
        "plan": np.where(rng.random(n) < paid, "paid", "free"),
        "channel": rng.choice(["web", "app", "shop"], n),
    }
).fill_nan(None).cast({"age": pl.Int64}).write_csv(Path(__file__).with_name("customers.csv"))
