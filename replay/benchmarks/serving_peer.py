"""The plain way to serve River: FastAPI on uvicorn, with its fastest settings. It keeps nothing on disk.

python -m replay.benchmarks.serving_peer numbers|mixed
"""

import socket
import sys
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from river import linear_model, optim, preprocessing

from replay.benchmarks.peers import river_pipeline


class Event(BaseModel):
    x: dict[str, Any]
    y: bool | None = None


class Prediction(BaseModel):
    prediction: bool
    probability: float


def make_app(model: Any) -> FastAPI:
    app = FastAPI()

    # `async` spares a thread for each request, and a declared answer is serialised by pydantic directly.
    @app.post("/predict")
    async def predict(event: Event) -> Prediction:
        probability = model.predict_proba_one(event.x)[True]
        return Prediction(prediction=probability > 0.5, probability=probability)

    @app.post("/learn")
    async def learn(event: Event) -> dict[str, int]:
        model.learn_one(event.x, event.y)
        return {"accepted": 1}

    return app


if __name__ == "__main__":
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.AdaGrad())
    if sys.argv[1] == "mixed":
        model = river_pipeline(preprocessing.OneHotEncoder(drop_zeros=True))
    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    print(f"serving on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    quick = {"access_log": False, "proxy_headers": False, "server_header": False, "date_header": False}
    config = uvicorn.Config(make_app(model), loop="uvloop", http="httptools", log_level="error", **quick)
    uvicorn.Server(config).run([listener])
