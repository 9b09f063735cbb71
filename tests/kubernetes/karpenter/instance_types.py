"""The instance types that the EC2 stand-in offers. The figures come from Karpenter's reference."""

from typing import NamedTuple


class InstanceType(NamedTuple):
    cpus: int
    gib: int
    interfaces: int
    addresses: int
    """The number of IPv4 addresses on each network interface."""
    price: float
    """The on-demand price, in US dollars per hour."""
    architecture: str = "x86_64"
    nvme_gb: int = 0
    gpu: str = ""
    neuron: str = ""


INSTANCE_TYPES = {
    "t3.large": InstanceType(2, 8, 3, 12, 0.0832),
    "c5.large": InstanceType(2, 4, 3, 10, 0.085),
    "c5.2xlarge": InstanceType(8, 16, 4, 15, 0.34),
    "c6g.large": InstanceType(2, 4, 3, 10, 0.068, "arm64"),
    "m5.large": InstanceType(2, 8, 3, 10, 0.096),
    "m6g.large": InstanceType(2, 8, 3, 10, 0.077, "arm64"),
    "m6i.large": InstanceType(2, 8, 3, 10, 0.096),
    "m6i.2xlarge": InstanceType(8, 32, 4, 15, 0.384),
    "r5.large": InstanceType(2, 16, 3, 10, 0.126),
    "i4i.2xlarge": InstanceType(8, 64, 4, 15, 0.686, nvme_gb=1875),
    "i4i.4xlarge": InstanceType(16, 128, 8, 30, 1.373, nvme_gb=3750),
    "g4dn.xlarge": InstanceType(4, 16, 3, 10, 0.526, nvme_gb=125, gpu="T4"),
    "inf2.xlarge": InstanceType(4, 16, 4, 15, 0.7582, neuron="Inferentia2"),
}


def describe(name):
    """Returns the instance type's entry in a reply to DescribeInstanceTypes."""
    kind = INSTANCE_TYPES[name]
    description = {
        "InstanceType": name,
        "Hypervisor": "nitro",
        "SupportedUsageClasses": ["on-demand", "spot"],
        "ProcessorInfo": {"SupportedArchitectures": [kind.architecture]},
        "VCpuInfo": {"DefaultVCpus": kind.cpus},
        "MemoryInfo": {"SizeInMiB": kind.gib * 1024},
        "NetworkInfo": {
            "DefaultNetworkCardIndex": 0,
            "NetworkCards": [{"NetworkCardIndex": 0, "MaximumNetworkInterfaces": kind.interfaces}],
            "Ipv4AddressesPerInterface": kind.addresses,
        },
    }
    if kind.nvme_gb:
        description["InstanceStorageInfo"] = {"NvmeSupport": "required", "TotalSizeInGB": kind.nvme_gb}
    if kind.gpu:
        gpu = {"Name": kind.gpu, "Manufacturer": "NVIDIA", "Count": 1, "MemoryInfo": {"SizeInMiB": 16384}}
        description["GpuInfo"] = {"Gpus": [gpu]}
    if kind.neuron:
        device = {"Name": kind.neuron, "Count": 1, "CoreInfo": {"Count": 2}}
        description["NeuronInfo"] = {"NeuronDevices": [device]}
    return description
