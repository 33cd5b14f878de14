from tests.support import checked, problem, roles, serve, timeless, wait_for

PAIRS = [[0, 0], [0, 1], [9, 0], [9, 1]]


def test_describe_predict_delete(api):
    fit = api.ok("/cluster", PAIRS, k=2)
    path = f"/models/{fit['model_id']}"
    described = checked(api.get(path))
    assert (described["kind"], described["k"], described["details"]["centers"]) == (
        "kmeans",
        2,
        fit["centers"],
    )
    assert described["expires_at"] == fit["expires_at"]
    predicted = api.predict(fit, [[9, 4.5], [-3, 4.5]])
    assert (predicted["labels"], predicted["distances"]) == ([1, 0], [4, 5])
    assert "[[1, 2]]" in api.refused(f"{path}/predict", [9, 1])
    assert api.delete(path).status_code == 204
    problem(api.get(path), 404)
    api.refused(f"{path}/predict", PAIRS, 404)


def test_a_name_means_its_latest_bearer(api):
    first, second = (api.ok("/cluster", PAIRS, k=k, name="rolling") for k in (1, 2))
    assert first["expires_at"] is None
    assert api.get("/models/rolling").json()["model_id"] == second["model_id"]
    assert second["model_id"] in problem(api.delete("/models/rolling"))
    api.delete(f"/models/{second['model_id']}")
    assert api.get("/models/rolling").json()["model_id"] == first["model_id"]


def test_listing_is_paged_and_filtered(api):
    made = [api.ok("/cluster", PAIRS, k=2, name="paged")["model_id"] for _ in range(3)]
    page = checked(api.get("/models?name=paged&limit=2"))
    rest = checked(api.get(f"/models?name=paged&limit=2&after={page['next']}"))
    assert [model["model_id"] for model in page["models"] + rest["models"]] == made[::-1]
    assert rest["next"] is None
    assert checked(api.get("/models?name=paged&kind=knn"))["models"] == []


def test_only_named_models_outlive_their_time():
    with serve(ttl_seconds=0.05) as api:
        assert api.ok("/cluster", PAIRS, k=2, keep=False)["model_id"] is None
        named, unnamed = api.ok("/cluster", PAIRS, k=2, name="kept"), api.ok("/cluster", PAIRS, k=2)
        wait_for(lambda: api.get(f"/models/{unnamed['model_id']}").status_code == 404)
        assert [model["model_id"] for model in api.get("/models").json()["models"]] == [
            named["model_id"]
        ]


def test_a_data_set_is_uploaded_once_and_reused(api):
    text = "id;x;note\n007;1,5;3\n008;2,5;4\n009;9,0;five\n010;9,5;7\n"
    stored = api.ok("/datasets", text)
    assert stored["preview"][0] == ["007", "1,5", "3"]
    assert "'five' in row 2" in stored["warnings"][0]["message"]
    path = f"/datasets/{stored['dataset_id']}"
    assert checked(api.get(path)) == stored
    fit = api.ok("/cluster", dataset=stored["dataset_id"], k=2, ignore="note")
    assert timeless(fit) == timeless(api.ok("/cluster", text, k=2, ignore="note"))
    assert roles(fit) == {column["name"]: column["role"] for column in stored["columns"]}
    assert api.predict(fit, None, dataset=stored["dataset_id"])["labels"] == fit["labels"]
    assert "upload" in api.refused("/cluster", dataset=stored["dataset_id"], k=2, delimiter=",")
    assert api.delete(path).status_code == 204
    api.refused("/cluster", status=404, dataset=stored["dataset_id"], k=2)
