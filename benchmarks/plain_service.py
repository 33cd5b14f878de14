"""scikit-learn behind FastAPI, written the usual way."""

import uuid

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor, NearestNeighbors

app = FastAPI()
models = {}


class Rows(BaseModel):
    data: list[list[float]]


class Fit(Rows):
    k: int
    target: list[int] | None = None
    queries: list[list[float]] | None = None


class Sweep(Rows):
    k_max: int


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
    predictions = fit.queries and models[key].predict(np.array(fit.queries)).tolist()
    return {"model_id": key, "predictions": predictions}


@app.post("/choose-k")
def choose_k(sweep: Sweep) -> dict[str, object]:
    rows = np.array(sweep.data)
    scores = {
        k: silhouette_score(rows, KMeans(k, random_state=0).fit_predict(rows))
        for k in range(2, sweep.k_max + 1)
    }
    return {"k": max(scores, key=scores.get), "scores": scores}


@app.post("/outliers")
def outliers(fit: Fit) -> dict[str, object]:
    model = LocalOutlierFactor(fit.k).fit(np.array(fit.data))
    return {"scores": (-model.negative_outlier_factor_).tolist()}


@app.post("/cross-validate")
def cross_validate(fit: Fit) -> dict[str, object]:
    scores = cross_val_score(KNeighborsClassifier(fit.k), np.array(fit.data), fit.target, cv=10)
    return {"scores": scores.tolist()}


@app.post("/neighbors")
def neighbors(fit: Fit) -> dict[str, object]:
    distances, rows = NearestNeighbors(n_neighbors=fit.k).fit(np.array(fit.data)).kneighbors()
    return {"neighbors": rows.tolist(), "distances": distances.tolist()}


@app.post("/models/{key}/predict")
def predict(key: str, rows: Rows) -> dict[str, object]:
    return {"labels": models[key].predict(np.array(rows.data)).tolist()}
