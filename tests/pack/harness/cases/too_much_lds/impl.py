import triton
import triton.language as tl


@triton.jit
def mm(a, b, c, K, B: tl.constexpr):
    i = tl.arange(0, 128)
    k = tl.arange(0, B)
    acc = tl.zeros([128, 128], tl.float32)
    for s in range(0, K, B):
        acc = tl.dot(
            tl.load(a + i[:, None] * K + s + k[None, :]), tl.load(b + i[None, :] * K + s + k[:, None]), acc
        )
    tl.store(c + i[:, None] * 128 + i[None, :], acc)


def run(a, b):
    c = a.new_empty(128, 128)
    mm[(1,)](a, b, c, a.shape[1], 128, num_stages=4)
    return c
