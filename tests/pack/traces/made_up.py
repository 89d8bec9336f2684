"""Write traces in the profiler's format, with known times in microseconds."""

import gzip
import json

MI300X = {"name": "AMD Instinct MI300X", "numSms": 304, "totalGlobalMem": 192 << 30}
GEMM = "Cijk_Alik_Bljk_BBS_BH_MT256x128x64"
ELEMENTWISE = "void at::native::vectorized_elementwise_kernel<4, at::native::Functor<float>>(int, float*)"


def tensor(*sizes, strides=None, dtype="c10::BFloat16"):
    dense = [1] * len(sizes)
    for at in reversed(range(len(sizes) - 1)):
        dense[at] = dense[at + 1] * sizes[at + 1]
    return dtype, list(sizes), strides or dense, ""


def scalar(value):
    return "Scalar", [], [], str(value)


class Trace:
    def __init__(self, device=MI300X):
        self.events, self.device = [], device
        self.host_time = self.gpu_time = self.correlation = 0

    def event(self, category, name, start, duration, **details):
        where = {"pid": 0, "tid": 7} if category == "kernel" else {"pid": 99, "tid": 99}
        self.events.append(
            {"ph": "X", "cat": category, "name": name, **where, "ts": start, "dur": duration, "args": details}
        )

    def call(self, name, arguments, kernel, microseconds, gap=0, module=""):
        """With no time, the launch is captured into a graph and does not run."""
        self.host_time += 10
        if module:
            self.event("python_function", f"nn.Module: {module}_3", self.host_time - 1, 9)
        keys = ("Input type", "Input Dims", "Input Strides", "Concrete Inputs")
        self.event(
            "cpu_op", name, self.host_time, 6, **dict(zip(keys, zip(*arguments, strict=True), strict=False))
        )
        self.launch("hipLaunchKernel", [(kernel, microseconds)] if microseconds else [], gap, kernel=kernel)
        return self

    def replay(self, kernels):
        self.host_time += 10
        self.launch("hipGraphLaunch", kernels)
        return self

    def launch(self, name, kernels, gap=0, **details):
        self.correlation += 1
        self.event("cuda_runtime", name, self.host_time + 1, 2, correlation=self.correlation, **details)
        self.gpu_time += gap
        for kernel, microseconds in kernels:
            self.event("kernel", kernel, self.gpu_time, microseconds, correlation=self.correlation)
            self.gpu_time += microseconds

    def text(self):
        return json.dumps({"schemaVersion": 1, "deviceProperties": [self.device], "traceEvents": self.events})

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(self.text().encode()))
        return path


def small_model():
    """2,000 microseconds, of which 200 are idle."""
    trace, x = Trace(), tensor(4096, 1024)
    for _ in range(2):
        trace.call("aten::mm", [tensor(8192, 4096), tensor(4096, 4096, strides=[1, 4096])], GEMM, 450)
        trace.call("aten::silu", [x], ELEMENTWISE, 50, module="MLP")
        trace.call("aten::mul", [x, x], ELEMENTWISE, 150, gap=100, module="MLP")
        trace.call("mine::norm", [x], "norm_kernel", 125)
        trace.call("triton_poi_fused_add_0", [x], "triton_poi_fused_add_0", 75)
    return trace.call("aten::mm", [tensor(8, 4096), tensor(4096, 4096, strides=[1, 4096])], GEMM, 100)
