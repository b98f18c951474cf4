"""Compares the extension with PyTorch. Install it first, with `pip install .` in this folder."""

from concurrent.futures import ThreadPoolExecutor

import swiglu
import torch


def expected(gate: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    return (torch.nn.functional.silu(gate.float()) * value.float()).to(gate.dtype)


def check(gate: torch.Tensor, value: torch.Tensor) -> None:
    torch.testing.assert_close(swiglu.forward(gate, value), expected(gate, value))


def main() -> None:
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        gate, value = torch.randn(2, 1000, 777, dtype=dtype, device="cuda")
        check(gate, value)
        check(gate.T, value.T)

    # A thread that has never selected a GPU uses the first one, as PyTorch does.
    with ThreadPoolExecutor() as pool:
        pool.submit(check, gate, value).result()

    # On any other stream than the current one, the kernel would not wait for its input.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        check(gate + 1, value)
    torch.cuda.synchronize()

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = swiglu.forward(gate, value)
    gate.normal_()
    graph.replay()
    torch.testing.assert_close(out, expected(gate, value))

    try:
        swiglu.forward(gate, value[:10])
    except RuntimeError as error:
        print(f"swiglu: all results match PyTorch, and a short tensor is refused: {error}")
    else:
        raise SystemExit("a tensor that is too short was taken")


if __name__ == "__main__":
    main()
