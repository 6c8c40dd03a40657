"""The panel's state, which is saved with the scene. Choices are stored by their members' names."""

import enum

from slicer import vtkMRMLScalarVolumeNode
from slicer.parameterNodeWrapper import parameterNodeWrapper

from xelungseg.imaging.segments import Labels


class Device(enum.Enum):
    cpu = "CPU"
    cuda = "NVIDIA GPU"

    def label(self) -> str:
        return self.value


class Motion(enum.Enum):
    rigid = "Rigid"
    affine = "Affine"

    def label(self) -> str:
        return self.value


class Format(enum.Enum):
    nifti = ("NIfTI: lung = 1", ".nii.gz", "binary")
    nifti_sides = ("NIfTI: left = 1, right = 2", ".nii.gz", "sides")
    nrrd = ("NRRD: lung = 1", ".nrrd", "binary")
    nrrd_sides = ("NRRD: left = 1, right = 2", ".nrrd", "sides")
    seg_nrrd = ("Slicer segmentation: .seg.nrrd", ".seg.nrrd", "sides")
    dicom_seg = ("DICOM SEG", ".dcm", "sides")
    duke_gx = ("For Duke's gas-exchange pipeline", ".nii", "binary", "duke-gx")
    duke_vent = ("For Duke's ventilation pipeline", ".nii", "binary", "duke-vent")
    xipline = ("For XIPline", ".mat", "binary", "xipline")

    def __init__(self, text: str, suffix: str, labels: Labels, profile: str | None = None) -> None:
        self.text, self.suffix, self.labels, self.profile = text, suffix, labels, profile

    def label(self) -> str:
        return self.text


@parameterNodeWrapper
class Parameters:
    scan: vtkMRMLScalarVolumeNode
    proton: vtkMRMLScalarVolumeNode
    model: str = "bundled"
    device: Device = Device.cpu
    motion: Motion = Motion.rigid
    recipe: str = "threshold-60"
    showBins: bool = False
    showUncertainty: bool = False
    showChanges: bool = False
    exportFormat: Format = Format.nifti
