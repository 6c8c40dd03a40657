"""Synthetic DICOM, with the faults of real exports."""

import random

import numpy as np
import SimpleITK as sitk
from pydicom import dcmread
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate, generate_frames
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from xelungseg.imaging.volume import LPS_TO_RAS


def item(**values):
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def single_frames(volume, number=5, nucleus="129Xe", slopes=(1,), philips=False, **tags):
    """One dataset for each slice. The stored values are the true ones over the slope."""
    lps, series = LPS_TO_RAS @ volume.affine, generate_uid()
    frames = []
    for k in range(volume.voxels.shape[2]):
        slope = slopes[k % len(slopes)]
        common = {
            "SOPClassUID": MRImageStorage,
            "SOPInstanceUID": generate_uid(),
            "SeriesInstanceUID": series,
            "StudyInstanceUID": "1.2.3",
            "FrameOfReferenceUID": "1.2.4",
            "StudyID": "1",
            "StudyDate": "20260101",
            "StudyTime": "120000",
            "PatientName": "Simulated^Sample",
            "PatientID": "ID0042",
            "PatientBirthDate": "19700101",
            "Modality": "MR",
            "SeriesNumber": number,
            "SeriesDescription": f"{nucleus} ventilation",
            "ImagedNucleus": nucleus,
            "ImageType": ["ORIGINAL", "PRIMARY", "M"],
            "InstanceNumber": k + 1,
            "Columns": volume.voxels.shape[0],
            "Rows": volume.voxels.shape[1],
            "PixelSpacing": volume.spacing[1::-1].round(6).tolist(),
            "SliceThickness": round(0.8 * volume.spacing[2], 3),
            "ImageOrientationPatient": (lps[:3, :2] / volume.spacing[:2])
            .T.round(7)
            .ravel()
            .tolist(),
            "ImagePositionPatient": (lps @ [0, 0, k, 1])[:3].round(4).tolist(),
            "RescaleSlope": 1 if philips else slope,
            "RescaleIntercept": 0,
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "PixelRepresentation": 0,
            "PixelData": np.rint(volume.voxels[:, :, k].T / slope).astype("<u2").tobytes(),
        }
        frames.append(item(**common | tags))
        if philips:
            block = frames[-1].private_block(0x2005, "Philips MR Imaging DD 001", create=True)
            block.add_new(0x0D, "FL", 0.0)
            block.add_new(0x0E, "FL", 1 / slope)
    return frames


def enhanced(*stacks):
    """All frames of all stacks in one file, shuffled."""
    frames = [(n + 1, frame) for n, stack in enumerate(stacks) for frame in stack]
    random.Random(0).shuffle(frames)
    first = frames[0][1]
    moved = ("PixelSpacing", "SliceThickness", "ImageOrientationPatient", "ImagePositionPatient")
    moved += ("RescaleSlope", "RescaleIntercept", "ImagedNucleus")
    file = item(**{e.keyword: e.value for e in first if e.keyword and e.keyword not in moved})
    file.SOPClassUID, file.ResonantNucleus = EnhancedMRImageStorage, first.ImagedNucleus.upper()
    file.NumberOfFrames, file.PixelData = len(frames), b"".join(f.PixelData for _, f in frames)
    file.SharedFunctionalGroupsSequence = [
        item(
            PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing)],
            PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
        )
    ]
    file.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=frame.ImagePositionPatient)],
            PixelValueTransformationSequence=[item(RescaleSlope=frame.RescaleSlope)],
            FrameContentSequence=[item(StackID=str(stack))],
        )
        for stack, frame in frames
    ]
    return file


def compressed(dataset, compressor, scratch):
    """Pack a dataset's pixels as an archive does, and return the transfer syntax."""
    frames, packed = np.frombuffer(dataset.PixelData, "<u2"), []
    for frame in frames.reshape(-1, dataset.Rows, dataset.Columns):
        sitk.WriteImage(sitk.GetImageFromArray(frame), scratch, True, compressor=compressor)
        file = dcmread(scratch)
        packed += generate_frames(file.PixelData, number_of_frames=1)
    dataset.PixelData = encapsulate(packed)
    return file.file_meta.TransferSyntaxUID


def save(datasets, folder, syntax=ExplicitVRLittleEndian):
    """Under names that say nothing of the order, and have no suffix."""
    folder.mkdir(exist_ok=True)
    names = random.Random(1).sample(range(10**6), len(datasets))
    for dataset, name in zip(datasets, names, strict=True):
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(folder / f"IM{name}", enforce_file_format=True)
    return folder
