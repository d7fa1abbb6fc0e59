//! The GPU exporters. These pages follow their source and documentation, and come from no GPU.

use super::*;

const POD: &str = "k8s.pod.name";

fn dcgm(pod: &str, millijoules: u64) -> String {
    let labels = format!(
        "gpu=\"0\",UUID=\"GPU-a\",pci_bus_id=\"0:1\",device=\"nvidia0\",modelName=\"H100\",Hostname=\"n\",\
         DCGM_FI_DRIVER_VERSION=\"570\",container=\"c\",namespace=\"ns\",pod=\"{pod}\""
    );
    let family = |name: &str, kind: &str, value: u64| {
        format!("# TYPE DCGM_FI_DEV_{name} {kind}\nDCGM_FI_DEV_{name}{{{labels}}} {value}\n")
    };
    [
        family("TOTAL_ENERGY_CONSUMPTION", "counter", millijoules),
        family("POWER_USAGE", "gauge", 300),
        family("GPU_UTIL", "gauge", 75),
        family("FB_USED", "gauge", 5),
        family("FB_FREE", "gauge", 2),
        family("FB_RESERVED", "gauge", 1),
    ]
    .concat()
}

#[test]
fn dcgm_gives_base_units_with_the_pod() {
    let mut rig = Rig::new("");
    rig.feed(dcgm("a", 9_000_000)).feed(dcgm("a", 9_300_000));
    let gpu = [("hw.id", "GPU-a"), (POD, "a"), ("k8s.namespace.name", "ns"), ("k8s.container.name", "c")];
    for (name, expected) in [
        ("hw.energy", 300.0),
        ("hw.power", 300.0),
        ("hw.gpu.utilization", 0.75),
        ("hw.gpu.memory.usage", 5.0 * 1_048_576.0),
        ("hw.gpu.memory.limit", 8.0 * 1_048_576.0),
    ] {
        assert_eq!(rig.number(name, &gpu), Some(expected), "{name}");
    }
    assert_eq!(rig.number("DCGM_FI_DEV_POWER_USAGE", &[]), Some(300.0));
    assert_eq!(rig.engine.recognition().server(), Some("dcgm"));
    assert!(rig.engine.recognition().undeclared_labels.is_empty());
}

#[test]
fn a_pod_is_not_charged_what_its_gpu_used_for_others() {
    let mut rig = Rig::new("");
    for (pod, millijoules) in
        [("a", 9000), ("a", 10_000), ("b", 20_000), ("b", 22_000), ("a", 30_000), ("a", 34_000)]
    {
        rig.feed(dcgm(pod, millijoules));
    }
    assert_eq!(rig.number("hw.energy", &[(POD, "a")]), Some(5.0));
    assert_eq!(rig.number("hw.energy", &[(POD, "b")]), Some(2.0));
}

#[test]
fn a_split_board_counts_once() {
    let instance =
        |id: u8| dcgm("a", 7000).replace("gpu=", &format!("GPU_I_ID=\"{id}\",GPU_I_PROFILE=\"1g\",gpu="));
    let mut rig = Rig::new("").counting_from_zero();
    rig.feed(instance(1) + &instance(2));
    assert_eq!(rig.number("hw.energy", &[]), Some(7.0));
    assert_eq!(rig.number("hw.power", &[]), Some(300.0));
    assert_eq!(rig.number("hw.gpu.memory.usage", &[]), Some(10.0 * 1_048_576.0));
}

#[test]
fn amd_gives_base_units_from_the_first_partition() {
    for prefix in ["", "amd_"] {
        let page = |microjoules: u64| {
            let families = [("energy_consumed", microjoules), ("power_usage", 400), ("gfx_activity", 50)];
            let family = |(name, value)| {
                let labels = "gpu_id=\"3\",serial_number=\"s\",card_model=\"MI300X\",hostname=\"n\",pod=\"a\",\
                    namespace=\"ns\",container=\"c\",job_id=\"\"";
                let name = format!("{prefix}gpu_{name}");
                format!(
                    "# TYPE {name} gauge\n{name}{{{labels},gpu_partition_id=\"0\"}} {value}\n\
                     {name}{{{labels},gpu_partition_id=\"1\"}} 0\n"
                )
            };
            families.map(family).concat()
        };
        let mut rig = Rig::new("");
        rig.feed(page(5_000_000)).feed(page(405_000_000));
        for (name, expected) in [("hw.energy", 400.0), ("hw.power", 400.0), ("hw.gpu.utilization", 0.5)] {
            assert_eq!(rig.number(name, &[("hw.id", "3"), (POD, "a")]), Some(expected), "{prefix}{name}");
        }
        assert!(rig.engine.recognition().undeclared_labels.is_empty());
    }
}
