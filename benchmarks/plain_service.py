"""scikit-learn behind FastAPI, written the usual way."""

import uuid

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier

app = FastAPI()
models = {}


class Rows(BaseModel):
    data: list[list[float]]


class Fit(Rows):
    k: int
    target: list[int] | None = None


@app.get("/ready")
def ready() -> dict[str, str]:
    return {"status": "ready"}


@app.post("/cluster")
def cluster(fit: Fit) -> dict[str, object]:
    key = uuid.uuid4().hex
    model = models[key] = KMeans(fit.k, n_init=10, random_state=0).fit(np.array(fit.data))
    return {
        "model_id": key,
        "labels": model.labels_.tolist(),
        "centers": model.cluster_centers_.tolist(),
        "inertia": model.inertia_,
    }


@app.post("/classify")
def classify(fit: Fit) -> dict[str, object]:
    key = uuid.uuid4().hex
    models[key] = KNeighborsClassifier(fit.k).fit(np.array(fit.data), fit.target)
    return {"model_id": key}


@app.post("/models/{key}/predict")
def predict(key: str, rows: Rows) -> dict[str, object]:
    return {"labels": models[key].predict(np.array(rows.data)).tolist()}
