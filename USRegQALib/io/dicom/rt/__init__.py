"""The DICOM objects that go with images: structure sets, segmentations, plans and registrations."""
