"""Writes made-up customers of four kinds: customers.csv, and two untidy exports of later months."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
KINDS = [  # rows, age, orders a year, basket, days since the last order, share on the paid plan
    (140, 27, 22, 24, 12, 0.25),
    (110, 46, 9, 115, 35, 0.55),
    (90, 58, 3, 42, 210, 0.05),
    (60, 39, 41, 88, 6, 0.95),
]


def customers(seed: int, sizes: list[int]) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    kind = rng.permutation(np.repeat(np.arange(4), sizes))
    age, orders, basket, idle, paid = np.array(KINDS)[kind, 1:].T
    n = len(kind)
    columns = {
        "customer_id": [f"{number:05}" for number in range(101, 101 + n)],
        "joined": np.datetime64("2021-01-01") + rng.integers(1500, size=n),
        "age": np.where(rng.random(n) < 0.02, np.nan, rng.normal(age, 4).round()),
        "orders_per_year": rng.poisson(orders),
        "basket": rng.normal(basket, 8).round(2),
        "days_since_order": np.abs(rng.normal(idle, 4 + idle / 8)).astype(int),
        "plan": np.where(rng.random(n) < paid, "paid", "free"),
        "channel": rng.choice(["web", "app", "shop"], n),
    }
    return pl.DataFrame(columns).fill_nan(None).cast({"age": pl.Int64})


def export(frame: pl.DataFrame, month: str) -> None:
    """As a spreadsheet in continental Europe saves it, after some editing by hand."""
    untidy = frame.with_columns(
        joined=pl.col("joined").dt.strftime("%d.%m.%Y"),
        basket=pl.col("basket").cast(pl.String).str.replace(".", ",", literal=True) + " €",
        plan=pl.when(pl.int_range(pl.len()) % 7 == 0)
        .then(pl.col("plan").str.to_uppercase() + " ")
        .otherwise("plan"),
    ).rename(lambda name: name.replace("_", " ").capitalize())
    rows = untidy.write_csv(separator=";", null_value="n/a")
    text = (
        f"Customers, {month};;;;;;;\n;;;;;;;\n{rows}Total;;;{frame['orders_per_year'].sum()};;;;\n"
    )
    (HERE / f"{month.lower()}.csv").write_text(text, "utf-8-sig")


customers(7, [row[0] for row in KINDS]).write_csv(HERE / "customers.csv")
export(customers(8, [70, 55, 45, 30]), "March")
export(customers(9, [45, 55, 30, 80]), "June")
