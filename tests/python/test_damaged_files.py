"""A bad file gets fusee.Error with its cause. All are loaded in one process, under caps on its memory and its time."""

import io
import json
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import pytest
import torch

import envelope
import fusee
from envelope import HEADER, MAGIC, with_checksum

Load = Callable[[bytes | Path], str]

LOADER = """
import json, resource, sys, time
import fusee

with open("/proc/self/statm") as statm:
    memory = int(statm.read().split()[0]) * resource.getpagesize() + (512 << 20)
seconds = int(time.process_time()) + 20
resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
for line in sys.stdin:
    try:
        fusee.load(json.loads(line))
        print('"loaded"', flush=True)
    except fusee.Error as error:
        print(json.dumps(str(error)), flush=True)
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory: pytest.TempPathFactory) -> Iterable[Load]:
    """Gives the error of loading these bytes or this path, without its first words and its full stop."""
    scratch = tmp_path_factory.mktemp("damaged") / "a file.fusee"
    with subprocess.Popen(
        [sys.executable, "-c", LOADER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:

        def cause(file: bytes | Path) -> str:
            assert child.stdout
            if isinstance(file, bytes):
                scratch.write_bytes(file)
                file = scratch
            print(json.dumps(str(file)), file=child.stdin, flush=True)
            answer = child.stdout.readline()
            assert answer, f"the loader ended with status {child.wait()}"
            return str(json.loads(answer)).removeprefix(f"fusee: cannot load {file}: ").removesuffix(".")

        yield cause


@pytest.fixture(scope="module")
def good(tmp_path_factory: pytest.TempPathFactory) -> bytes:
    weight = torch.ones(2)
    compiled = fusee.compile(lambda x: x + weight, strict=True)
    compiled(torch.ones(2))
    path = tmp_path_factory.mktemp("good") / "good.fusee"
    fusee.save(compiled, path)
    return path.read_bytes()


def with_graph(good: bytes, text: str) -> bytes:
    manifest, blocks = envelope.unpack(good)
    blocks[json.loads(manifest)["variants"][0]["graph"]] = text.encode("latin-1")
    return envelope.pack(manifest, blocks)


def test_the_envelope_is_as_documented(load: Load, good: bytes) -> None:
    assert envelope.pack(*envelope.unpack(good)) == good
    assert load(good) == "loaded"


def test_every_truncation_is_seen(load: Load, good: bytes) -> None:
    assert load(b"") == "it is empty"
    for length in range(1, HEADER.size + 4):
        assert load(good[:length]) == "it is truncated within its header"
    for length in range(HEADER.size + 4, len(good)):
        assert load(good[:length]) == f"it is truncated: it has {length} of its {len(good)} bytes"


def test_a_flipped_bit_in_any_byte_is_seen(load: Load, good: bytes) -> None:
    causes = set()
    for position, byte in enumerate(good):
        causes.add(load(good[:position] + bytes([byte ^ 1 << position % 8]) + good[position + 1 :]))
    assert causes == {
        "it was not written by fusee.save",
        "it is damaged: a checksum does not match",
        "it is damaged: a part reaches past its end",
    }


def test_foreign_files(load: Load, tmp_path: Path) -> None:
    checkpoint = io.BytesIO()
    torch.save(torch.ones(2), checkpoint)
    for file in (b"x", pickle.dumps({"a": 1}), checkpoint.getvalue(), bytes(1000)):
        assert load(file) == "it was not written by fusee.save"
    assert load(tmp_path) == "it is not a file"
    assert load(tmp_path / "missing") == "No such file or directory"


def test_versions_and_stray_bytes(load: Load, good: bytes) -> None:
    parts = envelope.unpack(good)
    newer = "it has format version 2, and this fusee reads up to version 1. Upgrade fusee"
    assert load(envelope.pack(*parts, version=2)) == newer
    assert load(envelope.pack(*parts, version=0)) == "it is damaged: there is no format version 0"
    assert load(good + b"abc") == "it has 3 stray byte(s) after its end"


@pytest.mark.parametrize(
    ("blocks", "manifest_bytes", "body", "cause"),
    [
        (2**20, 0, b"", "it is damaged: a part reaches past its end"),
        (0, 2**26, b"", "it is damaged: a part reaches past its end"),
        (1, 0, (2**40).to_bytes(8, "little") + bytes(64), "it is damaged: a part reaches past its end"),
        (1, 0, b"\xff" * 72, "it is damaged: a part reaches past its end"),
        (2**20 + 1, 0, b"", "it has more than the limit of 1048576 blocks"),
        (0, 2**26 + 1, b"", "its manifest takes more than the limit of 67108864 bytes"),
        # The checksum of a text with its own checksum is always this.
        (0, 0, (0x2144DF1C).to_bytes(4, "little"), "it is damaged: its parts do not add up to its length"),
    ],
)
def test_lengths_that_lie(load: Load, blocks: int, manifest_bytes: int, body: bytes, cause: str) -> None:
    header = HEADER.pack(MAGIC, 1, blocks, manifest_bytes, HEADER.size + len(body) + 8)
    assert load(with_checksum(with_checksum(header) + body)) == cause


def test_limits_of_the_manifest(load: Load, good: bytes) -> None:
    text, blocks = envelope.unpack(good)
    manifest = json.loads(text)
    manifest["variants"] *= 1025
    assert "'variants' has more than 1024 items" in load(envelope.pack(json.dumps(manifest).encode(), blocks))
    assert load(envelope.pack(b"[" * 10**6, blocks)) == "its manifest is nested more than 256 deep"


X = "%x: f32[2] = input\n"
N = "scope\nscope p0 = input(3)\n"
MANY = "scope\n" + "".join(f"scope p{i} = input(0)\n" for i in range(5000))
SUMS = [f"(p{i}{{..}} + 1)" for i in range(60)]
DEEP = "brackets nest deeper than the limit of 256"
WORK = "the expressions take more than the limit of work to multiply out"
OUTSIDE = "may reach outside of its tensors"

BAD_GRAPHS = {
    # Operators
    "from_file": (
        '%y: f32[2] = call aten::from_file("a", true, 2) # a "m.py:3"',
        "the operator aten::from_file at m.py:3 may touch files or print, as it takes the text 'filename'",
    ),
    "save": (X + 'call aten::save(%x, "a") #', "there is no operator 'aten::save'"),
    "interpreter": (X + "call prim::PythonOp(%x) #", "there is no operator 'prim::PythonOp'"),
    "print": ('call aten::_print("a") #', "aten::_print may touch files or print"),
    "load_tensor": ('call debugprims::load_tensor("a", [2], [1], f32, device("cpu")) #', "may touch files"),
    "collective": (X + "call _c10d_functional::wait_tensor(%x) #", "talks to other processes"),
    "object": (X + "call quantized::linear(%x, None, 1.0, 0) #", "LinearPackedParamsBase, which a file cannot hold"),
    "storage": (X + "call aten::set.source_Storage(%x, None) #", "takes a Storage, which a file cannot hold"),
    "backward": (X + "call aten::_backward(%x, tensors[%x]) #", OUTSIDE),
    "unchecked view": (X + "call aten::_reshape_alias_copy(%x, [99], [1]) #", OUTSIDE),
    "process state": ("call aten::_cufft_get_plan_cache_size(0) #", OUTSIDE),
    "unregistered": (
        X + "call lib::op(%x) #",
        "the operator lib::op is not registered. Import or link its library first",
    ),
    # Calls
    "argument": (
        X + "%y: f32[2] = call aten::cumsum(%x, 0.5) #",
        "aten::cumsum takes a int as 'dim', and is given none",
    ),
    "dtype": (X + "%y: f32[2] = call aten::cumsum(%x, 0, 99) #", "as 'dtype', and is given none"),
    "results": (X + "call aten::neg(%x) #", "aten::neg has other results than its schema says"),
    "answers": (X + "%y: f32[2] = call aten::neg(%x) answers(1) #", "has other results than its schema says"),
    # Nodes and types
    "primitive": (X + "%y: f32[2] = neg(%x) #", "a file holds no such node"),
    "source": (X + "%y: f32[2] = view(%x)", "it must name its source"),
    "view": (X + "%y: f32[2] = view(%x, offset=1) #", "the view must stay within its base"),
    "symbolic view": (N + X + "%y: f32[p0{..}] = view(%x) #", "the view must stay within its base"),
    "negative size": (N + "%x: f32[-p0{..}] = input", "%0 has bad sizes or strides"),
    "overflow": (f"%x: f32[{2**40}, {2**40}]{{0, 0}} = input", "does not fit in 64 bits"),
    "quantised": ("%x: QInt8[2] = input", "a tensor must not be quantised"),
    "short literal": (f"%x: u8[] = literal(value=bytes(u8[{2**40}], 00)) #", f"expected {2**41} hexadecimal digits"),
    "literal": ("%x: u8[] = literal(value=bytes(u8[], zz)) #", "the bytes of a tensor must be hexadecimal"),
    "literal's device": ("%x: u8[] = literal(value=bytes(u8[]@meta)) #", "the tensor is on another device"),
    "no text": ("\xff\x1b\x00", "expected a word, found '??"),
    # Parameters
    "no scope": ("%x: f32[p0{0..}] = input", "p0{0..} must be over the parameters of the scope"),
    "late scope": (X + N, "the scope must come first"),
    "undeclared": (N + "%x: f32[p1{0..}] = input", "p1 is not declared"),
    "bounds": (N + "%x: f32[p0{4..}] = input", "the example of p0 is out of its bounds"),
    "kind": (N + "scope p1 = neg(float(p0{..}))", "p0 is a number of another kind"),
    "order": (N + "scope p2 = input(1)", "parameters must be declared in order"),
    "function": (N + "scope p1 = open(1)", "there is no function 'open'"),
    "operands": (N + "scope p1 = add(1)", "the function does not take these operands"),
    "no value": (N + "scope p1 = mod(p0{..}, 0)", "the function has no value for the examples"),
    "false guard": (N + "scope guard p0{..} in 4..", "it does not hold for the examples"),
    "cycle": (N + "scope replace p0 by p0{..}", "a parameter resolves to one that does not resolve to itself"),
    "unread": (N + "scope p1 = datum(2)", "p1 is never read"),
    "early use": (N + "scope p1 = datum(2)\n%x: f32[p1{..}] = input", "p1{..} is used before it is read"),
    "bound input": (
        N + X + "%y: i64[2, 1] = call aten::nonzero(%x) binds(p0 = size(0, 0)) #",
        "p0 is not the next datum",
    ),
    # Limits
    "lines": ("\n" * 2_000_001, "a graph has more than the limit of 2000000 lines"),
    "rank": (f"%x: f32[{'1, ' * 64}1] = input", "a tensor has more than the limit of 64 dimensions"),
    "brackets": ("%x: f32[" + "(" * 10**6, DEEP),
    "signs": ("%x: f32[" + "-" * 10**6, DEEP),
    "lists": ("constant(value=" + "list<Any>[" * 10**5, DEEP),
    "constants": ("constant(value=" + "wrapped(" * 10**5, DEEP),
    "parts": (MANY + f"%x: f32[({'+'.join(f'p{i}{{..}}' for i in range(5000))}) // 2] = input", "limit of 4096 parts"),
    "product of sums": (MANY + f"%x: f32[{'*'.join(SUMS)}] = input", WORK),
    "product of sizes": (MANY + f"%x: f32[{', '.join(SUMS)}]{{{'0, ' * 59}0}} = input\n%y: f32[] = view(%x) #", WORK),
    "long power": (N + f"%x: f32[{'p0{..}*' * 10**4}1] = input", WORK),
}


@pytest.mark.parametrize("name", BAD_GRAPHS)
def test_bad_graphs(load: Load, good: bytes, name: str) -> None:
    text, cause = BAD_GRAPHS[name]
    assert cause in load(with_graph(good, text))
