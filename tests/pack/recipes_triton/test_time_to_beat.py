"""time_to_beat.py, on made-up tables in the forms that AITER's have."""

import json

import pytest

SCRIPT = "scripts/time_to_beat.py"
COMMIT = "0123456789abcdef" * 2 + "01234567"
GEMM = "gfx,cu_num,M,N,K,us,kernelName\n"
MOE = "cu_num,token,model_dim,inter_dim,expert,topk,act_type,q_dtype_a,q_dtype_w,q_type,us,"
MOE += "kernelName1,kernelName2\n"
TABLES = {
    "bf16_tuned_gemm.csv": GEMM
    + "gfx942,304,16,1000,2000,8,slow\ngfx942,304,64,1000,2000,16,wide\ngfx942,304,256,1000,2000,32,widest\n"
    + "gfx942,304,16,1000,2000,0,untimed\ngfx942,80,16,1000,2000,1,smaller card\n"
    + "gfx1250,256,16,1000,2000,1,newer card\ngfx950,256,16,1000,2000,2,mi355x\n",
    "model_configs/a_bf16_tuned_gemm.csv": "\ufeff" + GEMM + "gfx942,304,16,1000,2000,4,fast\r\n",
    "a8w8_blockscale_bpreshuffle_tuned_gemm.csv": GEMM + "gfx942,304,16,1000,2000,3,fp8\n",
    "bf16_tuned_batched_gemm.csv": GEMM + "gfx942,304,16,1000,2000,1,batched\n",
    "bf16_untuned_gemm.csv": GEMM + "gfx942,304,16,1000,2000,1,untuned\n",
    "tuned_fmoe.csv": MOE + "256,10,1000,100,8,2,ActivationType.Silu,torch.float8_e4m3fn,"
    "torch.float4_e2m1fn_x2,QuantType.per_1x32,6,up,down\n",
}


@pytest.fixture
def configs(tmp_path):
    checkout = tmp_path / ".skillpack" / "vendor" / "aiter"
    for name, text in {"../../.git/HEAD": COMMIT + "\n", **TABLES}.items():
        path = (checkout / "aiter" / "configs" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return checkout / "aiter" / "configs"


@pytest.fixture
def look_up(run_script, configs):
    def run(*arguments):
        done = run_script(SCRIPT, "--json", *arguments)
        return done.returncode, json.loads(done.stdout)

    return run


def test_the_fastest_timed_row_of_each_format_for_this_card_only(look_up):
    code, result = look_up("--gpu=mi300x", "--gemm=16 x 1000 x 2000")
    assert (code, result["nearest"], result["measured_here"], result["commit"]) == (0, [], False, COMMIT)
    found = [(time["format"], time["variant"], time["kernel"]) for time in result["times"]]
    assert found == [("bf16", "", "fast"), ("fp8-block", "shuffled weights", "fp8")]
    fast = result["times"][0]
    assert (fast["tflops"], fast["table"], fast["line"]) == (
        16,
        "aiter/configs/model_configs/a_bf16_tuned_gemm.csv",
        2,
    )
    assert [time["kernel"] for time in look_up("--gpu=MI355X", "--gemm=16,1000,2000")[1]["times"]] == [
        "mi355x"
    ]


def test_other_counts_of_rows_are_shown_but_are_no_answer(look_up):
    code, result = look_up("--gpu=MI325X", "--gemm=100,1000,2000", "--format=BF16")
    assert (code, result["times"]) == (1, [])
    assert [time["shape"][0] for time in result["nearest"]] == [64, 256]


def test_an_moe_row_with_no_target_is_read_by_its_cu_count(look_up):
    (time,) = look_up("--gpu=MI350X", "--moe=10,1000,100,8,2")[1]["times"]
    assert (time["format"], time["variant"]) == ("mxfp4", "silu, mxfp8 activations")
    assert (time["kernel"], time["tflops"]) == ("up + down", 2)
    assert look_up("--gpu=MI300X", "--moe=10,1000,100,8,2")[0] == 1


def test_the_text_says_whose_measurement_it_is_from_any_folder_of_the_project(run_script, configs, tmp_path):
    (inner := tmp_path / "kernels").mkdir()
    done = run_script(SCRIPT, "--gpu=MI300X", "--gemm=16,1000,2000", cwd=inner)
    assert "measurements of AMD's AITER project (commit 0123456789ab), not yours" in done.stdout
    assert "MI300X or MI325X" in done.stdout


def test_a_damaged_row_is_named(look_up, configs):
    (configs / "bf16_tuned_gemm.csv").write_text(GEMM + "gfx942,304,16,1000,2000,soon,x\n")
    code, result = look_up("--gpu=MI300X", "--gemm=16,1000,2000")
    assert code == 2 and "bf16_tuned_gemm.csv, line 2" in result["error"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--gpu=MI300X", "--gemm=1,2,3"], "skillpack vendor fetch aiter"),
        (["--gpu=H100", "--gemm=1,2,3"], "MI355X"),
        (["--gpu=MI300X", "--gemm=1,2"], "is not M,N,K"),
        (["--gpu=MI300X", "--moe=1,2,3,4,0"], "above 0"),
    ],
)
def test_bad_input_is_explained(run_script, arguments, message):
    done = run_script(SCRIPT, *arguments)
    assert done.returncode == 2 and message in done.stderr
