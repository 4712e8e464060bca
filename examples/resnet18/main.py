"""Runs a pretrained ResNet-18 through the dispatcher, before and after tuning it.

    pip install '.[examples]'
    python examples/resnet18/main.py --time 2m --image cat.jpg

The weights are timm/resnet18.a1_in1k (Apache-2.0), fetched from the Hugging Face Hub.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pyopencl.array as cla
from network import Network
from reference import reference_logits
from safetensors.numpy import load_file

import tuner

TOLERANCE = 1e-3  # on logits that reach about 10


def load_weights(path: Path | None) -> dict[str, np.ndarray]:
    if path is None:
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    return load_file(path)


def load_image(path: Path | None) -> np.ndarray:
    """Return a picture as the network was trained to see it, or noise if none is given."""
    if path is None:
        return np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    from PIL import Image, ImageOps

    square = ImageOps.fit(Image.open(path).convert("RGB"), (236, 236)).crop((6, 6, 230, 230))
    pixels = (np.asarray(square) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def check_and_time(label: str, network: Network, image: np.ndarray, wanted: np.ndarray) -> float:
    resident = cla.to_device(network.queue, image)
    logits = network(resident).get()
    error = np.abs(logits - wanted).max()
    if not error <= TOLERANCE:
        raise SystemExit(f"{label}: the logits are off by {error}")
    times = []
    for _ in range(30):
        start = time.perf_counter()
        network(resident).get()
        times.append(time.perf_counter() - start)
    seconds = statistics.median(times)
    print(f"{label}: {1e3 * seconds:.2f} ms, class {logits.argmax()}, logits within {error:.1e}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device")
    parser.add_argument("--time", default="2m", help="for tuning")
    parser.add_argument("--image", type=Path)
    parser.add_argument("--weights", type=Path, help="a local copy of model.safetensors")
    parser.add_argument("--db", type=Path, help="keep the winners here")
    args = parser.parse_args()
    weights, image = load_weights(args.weights), load_image(args.image)
    wanted = reference_logits(weights, image)

    with tempfile.TemporaryDirectory() as folder:
        db, workload = args.db or Path(folder, "tunings.db"), Path(folder, "calls.json")
        dispatcher = tuner.Dispatcher(device=args.device, db=db)
        print(dispatcher.device.model)
        network = Network(dispatcher, weights)
        with dispatcher.record(workload):
            network(cla.to_device(dispatcher.queue, image))
        before = check_and_time("Before tuning", network, image, wanted)

        tuner.tune(workload=workload, time=args.time, device=args.device, db=db)
        network = Network(tuner.Dispatcher(dispatcher.queue, db=db), weights)
        after = check_and_time("After tuning", network, image, wanted)
    print(f"Speed-up: {before / after:.2f}x")


if __name__ == "__main__":
    main()
