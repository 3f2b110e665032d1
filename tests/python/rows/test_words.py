"""Gathers, partners, random numbers, bit casts and the small floats, in operations that are written in
Python.
"""

import ml_dtypes
import numpy as np
import pytest
import support
import xorlane as xl
from xorlane import row

E2M1 = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def unpacked(packed):
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)
    return np.where(codes < 8, 1, -1) * E2M1[codes & 7]


def plan_of(call):
    with xl.record_plans() as plans:
        call()
    return plans[0]


@xl.row_operation
def mxfp8(x, *, rounds_up=True):
    peak = row.in_groups(row.max, abs(x), 32)
    scale = row.e8m0_ceil(peak / 448) if rounds_up else row.e8m0_floor(peak / 256)
    return row.cast(x / scale, "float8_e4m3fn"), row.by_group(scale)


def test_mxfp8_with_the_scale_rounded_up():
    values, scales = mxfp8(np.float32([500, 1] + [0] * 30))
    assert scales.dtype == ml_dtypes.float8_e8m0fnu and scales.tolist() == [2]
    assert values.tolist() == [256, 0.5] + [0] * 30


def test_mxfp8_with_the_scale_rounded_down():
    x = np.zeros((3, 32), np.float32)
    x[:, 5] = 511.9, np.nextafter(np.float32(512), np.float32(0)), 512
    values, scales = mxfp8(x, rounds_up=False)
    assert scales.tolist() == [[1], [1], [2]] and values[:, 5].tolist() == [448, 448, 256]


def test_mxfp8_of_zeros_of_tiny_values_and_of_nan():
    x = np.zeros((3, 32), np.float32)
    x[1:, 0] = 2.0**-125, np.nan
    values, scales = mxfp8(x)
    assert scales.view(np.uint8).ravel().tolist() == [0, 0, 255]
    assert not values[0].astype(np.float32).any() and values[1, 0] == 4


def test_e8m0_rounds_every_binade():
    powers = 2.0 ** np.arange(-130, 128)
    x = np.float32(powers[:, None] * [1, 1.001, 1.499, 1.5, -1.999])
    rounded = xl.row_operation(lambda x: (row.e8m0_floor(x), row.cast(x, "float8_e8m0fnu"), row.e8m0_ceil(x)))
    for got, doubles in zip(rounded(x), ([0, 0, 0, 0, 0], [0, 0, 0, 1, 1], [0, 1, 1, 1, 1]), strict=True):
        want = np.clip(powers[:, None] * 2.0 ** np.array(doubles), 2.0**-127, 2.0**127)
        np.testing.assert_array_equal(got.astype(np.float64), want)


def test_e2m1_rounds_ties_to_even_and_saturates(once):
    pack = xl.row_operation(lambda x: row.cast(x, "float4_e2m1fn"))
    ties = np.float32([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6])
    x = np.stack([ties, -ties, np.nextafter(ties, np.inf), np.nextafter(ties, 0), ties + np.inf])
    packed = once(pack, x)
    assert packed.dtype == np.uint8 and packed.shape == (5, 4)
    want = [0, 1, 1, 2, 2, 4, 4, 6]
    assert unpacked(packed).tolist() == [want, [-y for y in want], [*E2M1[1:], 6], [*E2M1], [6] * 8]
    np.testing.assert_array_equal(once(pack, x.T.copy(), axis=0), packed.T)


def test_a_packed_input_has_two_columns_for_each_byte(on):
    @xl.row_operation
    def unpack(codes: row.PackedE2m1, scale: row.ByColumn):
        return codes * scale, row.sum(codes), row.cast(-codes, "float4_e2m1fn")

    codes = np.arange(768).astype(np.uint8).reshape(3, 256)
    scale = support.noise(512)
    for schedule in (None, *support.ladder(on)):
        values, sums, negated = on(unpack, codes, scale, schedule=schedule)
        np.testing.assert_array_equal(values, np.float32(unpacked(codes)) * scale)
        np.testing.assert_array_equal(sums, unpacked(codes).sum(1))
        np.testing.assert_array_equal(negated, codes ^ 0x88)
    assert "packed_codes 2, in_scale 4, out_0 4, out_2 2" in plan_of(lambda: unpack(codes, scale)).explain()


@pytest.mark.parametrize("name", ["e4m3fn", "e5m2", "e4m3fnuz", "e8m0fnu"])
def test_every_float_of_8_bits_is_read(name):
    codes = np.arange(256, dtype=np.uint8)
    x = codes.view(getattr(ml_dtypes, f"float8_{name}"))
    read = xl.row_operation(
        lambda x, codes: (x + 0, row.bitcast(codes, f"float8_{name}") + 0, row.bitcast(x, "uint8"))
    )
    values, from_codes, bits = read(x, codes)
    assert values.dtype == np.float32
    np.testing.assert_array_equal(values, x.astype(np.float32))
    np.testing.assert_array_equal(from_codes, values)
    np.testing.assert_array_equal(bits[~np.isnan(values)], codes[~np.isnan(values)])


def test_bitcasts_of_wider_types():
    @xl.row_operation
    def bits(x, half):
        word = row.bitcast(x, "uint32")
        return (
            word, word >> 23, row.bitcast(word ^ 1 << 31, "float32"), row.bitcast(half, "int16"),
            row.bitcast(row.cast(x, "bfloat16"), "uint16"), row.bitcast(x, "int64"),
        )  # fmt: skip

    x = np.float32([1.5, -2.25, -0.0, np.inf, 1e-40])
    wants = (
        x.view(np.uint32), np.int64(x.view(np.uint32) >> 23), -x, np.float16(x).view(np.int16),
        x.astype(ml_dtypes.bfloat16).view(np.uint16), np.float64(x).view(np.int64),
    )  # fmt: skip
    for got, want in zip(bits(x, np.float16(x)), wants, strict=True):
        support.assert_same_bits(got, want)


def test_rope_in_place(on):
    @xl.row_operation
    def rope(x, cos, sin, positions: row.ByRow):
        other = row.where(row.col & 32, row.partner(x, 32), -row.partner(x, 32))
        return x * row.gather(cos, positions) + other * row.gather(sin, positions)

    cache = support.noise((9, 64), seed=1)
    cos, sin, positions = cache[:, :32], cache[:, 32:], np.array([8, 0, 3])
    given = support.noise((3, 5 * 64))
    a, b = np.float64(given).reshape(3, 5, 2, 32).transpose(2, 0, 1, 3)
    c, s = cos[positions, None], sin[positions, None]
    want = np.stack([a * c - b * s, b * c + a * s], 2).reshape(3, -1)
    for schedule in (None, *support.ladder(on)):
        x = given.copy()
        on(rope, x, cos, sin, positions, out=x, schedule=schedule)
        support.assert_close(x, want, absolute=1e-5)
    assert "table_cos 4, table_sin 4" in plan_of(lambda: rope(given, cos, sin, positions)).explain()


def test_a_hadamard_transform(once):
    @xl.row_operation
    def hadamard(x):
        for mask in (1, 2, 4, 8, 16):
            x = row.partner(x, mask) + row.where(row.col & mask, -x, x)
        return x

    x = np.rint(support.noise((3, 640)))
    signs = (-1) ** np.array([[(i & j).bit_count() for j in range(32)] for i in range(32)])
    for schedule in (None, *support.ladder(once)):
        np.testing.assert_array_equal(
            once(hadamard, x, schedule=schedule), (x.reshape(-1, 32) @ signs).reshape(3, -1)
        )


def test_a_lookup_by_element_and_by_row(once):
    @xl.row_operation
    def distil(teacher, tokens, student, weights: row.Lookup, label: row.ByRow):
        return row.sum(teacher * row.gather(student, tokens)), row.gather(weights, label) + 1

    teacher, student = support.noise((2, 3, 4)), support.noise((2, 3, 50), seed=1)
    tokens = np.random.default_rng(0).integers(-1, 51, teacher.shape)
    tokens[0, 0, :2] = -1, 50
    weights, label = np.uint32([2**32 - 1, 7]), np.array([[0, 1, 2]])
    sums, taken = once(distil, teacher, tokens, student, weights, label)
    found = np.take_along_axis(student, tokens % 50, -1) * (tokens % 50 == tokens)
    support.assert_close(sums, (np.float64(teacher) * found).sum(-1), absolute=1e-5)
    assert taken.tolist() == [[2**32, 8, 1]] * 2


def test_the_index_and_the_random_numbers_ignore_strides(once):
    @xl.row_operation
    def draw(x, seed: row.Seed):
        return row.random(seed), row.index

    x = np.zeros((4, 3, 5, 2000), np.float32)
    numbers, indices = once(draw, x, 2**63 + 5)
    np.testing.assert_array_equal(indices, np.arange(60).reshape(4, 3, 5))
    for other in (x.transpose(2, 1, 0, 3).copy().transpose(2, 1, 0, 3), x.T.copy().T):
        for got, want in zip(
            once(draw, other, np.array(2**63 + 5, np.uint64)), (numbers, indices), strict=True
        ):
            np.testing.assert_array_equal(got, want)
    counts = np.histogram(numbers, 100, (0, 1))[0]
    assert counts.sum() == x.size and np.sum((counts - 1200) ** 2 / 1200) < 160  # Chi-squared, with p = 1e-4.
    assert abs(np.corrcoef(numbers.ravel(), once(draw, x, 2**63 + 6)[0].ravel())[0, 1]) < 0.015


def test_a_new_seed_compiles_nothing():
    @xl.row_operation
    def draw(x, *, seed: row.Seed = 0):
        return row.random(seed)

    x = np.zeros(8, np.float32)
    assert plan_of(lambda: draw(x)).source() == plan_of(lambda: draw(x, seed=2**40)).source()
    with pytest.raises(TypeError, match="`seed` is a seed"):
        draw(x, seed=0.5)


def test_an_input_that_broadcasts_along_part_of_the_row(on):
    affine = xl.row_operation(lambda x, w: (x * w, row.max(w), row.sum(w)))
    for pixels in (8, 6, 300):
        x, w = support.noise((3, 5, pixels)), np.rint(support.noise((3, 5, 1), seed=1))
        for schedule in (None, *support.ladder(on)) if pixels == 300 else (None,):
            products, peaks, sums = on(affine, x, w, axis=(1, 2), schedule=schedule)
            np.testing.assert_array_equal(products, x * w)
            np.testing.assert_array_equal([peaks, sums], [w.max((1, 2)), pixels * w.sum((1, 2))])


def table_as_value(x, table: row.Table):
    return x * table


def table_by_element(x, table: row.Table):
    return row.gather(table, row.col)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (table_as_value, "only row.gather"),
        (table_by_element, "use a row.Lookup"),
        (lambda x, y: row.gather(x, row.col), "other than the first"),
        (lambda x, y: row.gather(y, x), "must be an integer"),
        (lambda x, y: row.partner(x, 1024), "from 1 to 1023"),
        (lambda x, y: row.partner(x, y), "mask must be known .* annotate it as `int`"),
        (lambda x, y: row.in_groups(row.max, x, y), "size must be known .* annotate it as `int`"),
        (lambda x, y: row.random(row.col), "row.Seed"),
        (lambda x, y: row.bitcast(x * y, "int16"), "needs a float of 16 bits"),
        (lambda x, y: row.cast(x, "float4_e2m1fn"), "needs an even extent"),
    ],
)
def test_mistakes(function, message):
    with pytest.raises((TypeError, xl.ArgumentError), match=message):
        xl.row_operation(function)(np.ones((2, 3), np.float32), np.ones((2, 3), np.float32))
