//! Real NVRTCs, with a driver that only describes a card and notes the machine code it is given.

use crate::*;
use kernel_runtime::Backend;

const DRIVER: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int setting(const char *name) { return atoi(getenv(name)); }
#define WORKS(name) int name() { return 0; }
WORKS(cuInit) WORKS(cuDeviceGet) WORKS(cuDevicePrimaryCtxRetain) WORKS(cuCtxSetCurrent)
WORKS(cuStreamCreate) WORKS(cuStreamSynchronize) WORKS(cuStreamDestroy_v2) WORKS(cuMemAlloc_v2)
WORKS(cuMemFree_v2) WORKS(cuMemcpyHtoDAsync_v2) WORKS(cuMemsetD8Async)
WORKS(cuCtxGetCurrent) WORKS(cuCtxSynchronize)
int cuDriverGetVersion(int *version) { *version = setting("DRIVER"); return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGetName(char *name) { strcpy(name, "Card"); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes) { *bytes = 1 << 30; return 0; }
int cuDeviceGetAttribute(int *value, int which) {
  enum { MAJOR = 75, MINOR = 76, POOLS = 115 };
  const int card = setting("CARD");
  *value = which == MAJOR ? card / 10 : which == MINOR ? card % 10 : which == POOLS ? 0 : 1024;
  return 0;
}
int cuModuleLoadData(void *module, const unsigned char *elf) {
  // The architecture is in the header's flags, a byte higher from version 8 of their format on.
  printf("code for sm_%d\n", elf[elf[8] < 8 ? 48 : 49]);
  return 801;
}
"#;

kernel! {
    kernel Total(a: [f64; n]) -> (total: [f64; 1]);
    domain { [i]: 0 <= i < n };
    atomic total[0] += a[i];
    transforms { split_iname(i, 32, outer_tag = g.0, inner_tag = l.0); }
}

#[test]
fn a_card_gets_an_nvrtc_that_suits_it_or_goes_to_opencl() -> Outcome {
    let Some(role) = role() else {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("driver.c"), DRIVER).unwrap();
        let build = ["-shared", "-fPIC", "driver.c", "-o", "libcuda.so"];
        assert!(Command::new("cc").args(build).current_dir(&folder).status().unwrap().success());
        let run = |role: &str, card: &str, driver: &str, old: &OsStr| {
            let path =
                [folder.path().as_os_str(), old, &tool("LD_LIBRARY_PATH")].join(":".as_ref());
            let mut command = child(role, &[("LD_LIBRARY_PATH", &path)]);
            command.env("CARD", card).env("DRIVER", driver).env("KERNEL_CACHE_DIR", folder.path());
            let output = command.output().unwrap();
            let built = String::from_utf8_lossy(&output.stdout).contains(&format!("for sm_{card}"));
            assert_passed(output);
            assert_eq!(built, role == "builds");
        };
        let (with_11, only_13) = (&tool("KERNEL_TEST_OLD_NVRTC"), folder.path().as_os_str());
        run("builds", "52", "13000", with_11);
        run("builds", "80", "12040", with_11);
        run("builds", "120", "13000", with_11);
        run("does not build for sm_70", "70", "13000", only_13);
        run("too new for a driver for CUDA 12.4", "121", "12040", only_13);
        return Ok(());
    };
    let queue = Queue::new()?;
    if role == "builds" {
        let result = Total::launch(&queue, &Array::zeros(&queue, [3])?);
        assert_fails(result, ErrorKind::Driver, &["cuModuleLoadData"]);
        return Ok(());
    }
    assert_fails(Queue::cuda(), ErrorKind::NoDevice, &[&role, "library path"]);
    assert_eq!(queue.device().backend(), Backend::OpenCl);
    assert_works(&queue)
}
