import os
import subprocess
import sys

import pytest

ON_ONE_CORE = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numpy as np, tensorflow as tf
from edgedefense.networks.concurrent_graph import ConcurrentGraph

total = tf.Variable(0.0)

def branching(x):
    return tf.cond(x > 0, lambda: total.assign_add(x), lambda: total.assign_sub(x))

def looping(x):
    return tf.while_loop(lambda y: y < 5, lambda y: [y + x], [x])[0]

found = [ConcurrentGraph(each)(np.float32(2)) for each in (branching, branching, looping)]
print(*map(float, found))
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="cannot choose its cores")
def test_branches_and_loops_run_when_no_core_is_free():
    printed = subprocess.check_output([sys.executable, "-c", ON_ONE_CORE], text=True, timeout=120)
    assert printed.split() == ["2.0", "4.0", "6.0"]
