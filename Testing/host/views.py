"""Slicer's slice and 3D views, drawn off screen by its own logics and displayable managers."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

_MANAGERS = {
    slicer.vtkMRMLSliceViewDisplayableManagerFactory: (
        "vtkMRMLModelSliceDisplayableManager",
        "vtkMRMLSegmentationsDisplayableManager2D",
        "vtkMRMLMarkupsDisplayableManager",
    ),
    slicer.vtkMRMLThreeDViewDisplayableManagerFactory: (
        "vtkMRMLCameraDisplayableManager",
        "vtkMRMLViewDisplayableManager",
        "vtkMRMLModelDisplayableManager",
        "vtkMRMLSegmentationsDisplayableManager3D",
        "vtkMRMLMarkupsDisplayableManager",
    ),
}
SIZE = (380, 380)


class View:
    def __init__(self, app_logic, factory_class, node):
        factory = factory_class.GetInstance()
        factory.SetMRMLApplicationLogic(app_logic)
        for name in _MANAGERS[factory_class]:
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self.node, self.renderer, self.window = node, vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetSize(SIZE)
        self.window.AddRenderer(self.renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self.window)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, self.renderer)
        self._managers.SetMRMLDisplayableNode(node)

    def pixels(self):
        """RGB rows, from the top."""
        self.window.Render()
        grabber = vtk.vtkWindowToImageFilter()
        grabber.SetInput(self.window)
        grabber.ReadFrontBufferOff()
        grabber.Update()
        return np.array(vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars()).reshape(*SIZE[::-1], 3)[::-1])


class SliceView(View):
    def __init__(self, app_logic, name, orientation):
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(app_logic)
        self.logic.SetMRMLScene(app_logic.GetMRMLScene())
        app_logic.GetSliceLogics().AddItem(self.logic)
        node = self.logic.AddSliceNode(name)
        node.SetDefaultOrientation(orientation)
        node.SetOrientation(orientation)
        self.logic.ResizeSliceNode(*SIZE)
        super().__init__(app_logic, slicer.vtkMRMLSliceViewDisplayableManagerFactory, node)
        self._mapper, self._actor = vtk.vtkImageMapper(color_window=255, color_level=127.5), vtk.vtkActor2D()
        self._actor.SetMapper(self._mapper)
        self._actor.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self._actor)

    def pixels(self):
        self.logic.ResizeSliceNode(*SIZE)
        self._mapper.SetInputConnection(self.logic.GetImageDataConnection())
        self._actor.SetVisibility(self.logic.GetImageDataConnection() is not None)
        return super().pixels()


class ThreeDView(View):
    def __init__(self, app_logic):
        self.logic = slicer.vtkMRMLViewLogic()
        self.logic.SetMRMLApplicationLogic(app_logic)
        self.logic.SetMRMLScene(app_logic.GetMRMLScene())
        super().__init__(app_logic, slicer.vtkMRMLThreeDViewDisplayableManagerFactory, self.logic.AddViewNode("1"))

    def pixels(self):
        self.renderer.ResetCameraClippingRange()
        return super().pixels()
