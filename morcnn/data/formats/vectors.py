"""Polygons on the ground, from GeoJSON, a Shapefile or a GeoPackage, in a map's pixels."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import rasterio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from morcnn.data.formats import shapes
from morcnn.data.formats.dota import TextRow
from morcnn.data.formats.json_files import JsonFile
from morcnn.data.formats.listing import MOST_LISTING_BYTES
from morcnn.data.inputs.grids import project
from morcnn.data.inputs.scene import Scene
from morcnn.data.labels import Notes
from morcnn.errors import ConfigError, DataError

ONE_CLASS = "object"
_CLASS_FIELDS = ("class", "class_name", "classname", "label", "category")
_STARTS = {".shp": b"\0\0\x27\x0a", ".gpkg": b"SQLite format 3"}
_POLYGON = shapely.GeometryType.POLYGON


def _check_kind(path: Path) -> None:
    """GDAL goes by content, and some of its other formats name further files and URLs to read."""
    if path.suffix.casefold() in (".geojson", ".json"):
        JsonFile(path, MOST_LISTING_BYTES).objects("features")
        return
    with path.open("rb") as file:
        if not file.read(16).startswith(_STARTS.get(path.suffix.casefold(), ())):
            raise DataError(f"{path}: not GeoJSON, a Shapefile (.shp) or a GeoPackage (.gpkg)")


def _read_layer(path: Path, layer: str | None) -> tuple[Any, np.ndarray, dict[str, Any]]:
    """Its coordinate system, geometries and columns."""
    _check_kind(path)
    try:
        layers = [name for name, kind in pyogrio.list_layers(path.absolute()) if kind]
        if (layer not in layers) if layer else len(layers) != 1:
            raise DataError(f"{path} has the layers {layers}; choose one with --layer.")
        about, _, encoded, columns = pyogrio.raw.read(
            path.absolute(), layer=layer or layers[0], force_2d=True
        )
        geometries = shapely.from_wkb(encoded, on_invalid="fix")
    except (DataSourceError, DataLayerError, UnicodeError, shapely.errors.GEOSException) as error:
        raise DataError(f"{path}: {error}") from None
    return about["crs"], geometries, dict(zip(about["fields"], columns, strict=True))


def _class_column(path: Path, columns: dict[str, Any], field: str | None) -> Any:
    """None for one class."""
    by_name = {name.casefold(): column for name, column in columns.items()}
    for name in [field.casefold()] if field else _CLASS_FIELDS:
        if name in by_name:
            return by_name[name]
    if field == "none" or not (field or by_name.keys() - {"id", "fid"}):
        return None
    raise ConfigError(
        f"{path} has the fields {', '.join(columns) or 'none'}. Name the one that holds the class "
        "with --class-field, or give --class-field none if all are of one class."
    )


def _class_name(value: Any) -> str:
    """As DOTA's text can hold it; empty if there is none."""
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return ""
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return re.sub(r'[\s,;"]+', " ", text).strip()


def _in_pixels(geometries: np.ndarray, crs: Any, scene: Scene, path: Path) -> np.ndarray:
    """Labels or a map without a coordinate system are taken to share the other's."""

    def to_pixels(points: np.ndarray) -> np.ndarray:
        ground = points.T
        if crs and scene.crs and len(points):
            ground = project(rasterio.CRS.from_user_input(crs), scene.crs, *ground)
        return np.transpose(~scene.transform @ tuple(ground))

    if scene.transform is None:
        raise DataError(f"{scene.name} has no georeference, so {path} cannot be laid over it.")
    try:
        return shapely.transform(geometries, to_pixels)
    except DataError as error:
        raise DataError(f"{path}: {error}. It states {str(crs)[:60]}.") from None


def read_vectors(
    path: Path, scene: Scene, notes: Notes, class_field: str | None = None, layer: str | None = None
) -> list[TextRow]:
    """Each polygon on the map is an object, also each part of a multi-polygon."""
    crs, geometries, columns = _read_layer(path, layer)
    classes = _class_column(path, columns, class_field)
    parts, features = shapely.get_parts(geometries, return_index=True)
    have_area = (shapely.get_type_id(parts) == _POLYGON) & (shapely.area(parts) > 0)
    polygons, features = _in_pixels(parts[have_area], crs, scene, path), features[have_area]
    on_map = shapely.intersects(shapely.envelope(polygons), shapely.box(0, 0, *scene.size))
    notes["features that are no polygons left out"] += len(geometries) - len(set(features))
    notes["polygons beyond the map left out"] += int((~on_map).sum())
    if not on_map.any():
        raise DataError(
            f"{path}: of its {len(geometries):,} features, {len(set(features)):,} are polygons, and "
            f"none lies on {scene.name}. Check the coordinate system of each."
        )
    rows = []
    for polygon, feature in zip(polygons[on_map], features[on_map], strict=True):
        if not (name := ONE_CLASS if classes is None else _class_name(classes[feature])):
            raise DataError(f"{path}, feature {feature + 1}: it has no class")
        outline = shapely.get_coordinates(polygon.exterior)[:-1].ravel().tolist()
        rows.append(TextRow(shapes.around(outline), f"{name} 0"))
    return rows
