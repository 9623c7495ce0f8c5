import os
import subprocess
import sys

from shrinkpath._core import _native


def test_the_simd_variant_is_the_one_asked_for():
    assert os.environ.get("SHRINKPATH_SIMD", _native.simd_variants()[0]) == _native.SIMD_VARIANT
    unknown = os.environ | {"SHRINKPATH_SIMD": "abacus"}
    command = [sys.executable, "-c", "import shrinkpath"]
    assert b"portable" in subprocess.run(command, env=unknown, capture_output=True).stderr
