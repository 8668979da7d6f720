"""Small genotype files, written without PLINK or bcftools."""

import struct
import zlib

import numpy as np
import pgenlib
from bgen import BgenWriter
from cyvcf2 import VCF, Writer

_FORMATS = {"GT": "1,Type=String", "DS": "A,Type=Float", "HDS": ".,Type=Float", "GP": "G,Type=Float"}


def vcf_text(ids, records, contigs=("1", "2", "X")):
    """Each record is a line with blanks for its tabs."""
    lines = ["##fileformat=VCFv4.3", *(f"##contig=<ID={name}>" for name in contigs)]
    lines += [f'##FORMAT=<ID={field},Number={kind},Description="">' for field, kind in _FORMATS.items()]
    table = ["#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT " + " ".join(ids), *records]
    return "\n".join([*lines, *(line.replace(" ", "\t") for line in table)]) + "\n"


def write_vcf(path, ids, records, **options):
    path.write_text(vcf_text(ids, records, **options))
    return path


def as_bcf(vcf):
    source = VCF(str(vcf))
    file = Writer(str(vcf.with_suffix(".bcf")), source, "wb")
    for record in source:
        file.write_record(record)
    file.close()
    return vcf.with_suffix(".bcf")


def bgzf_block(data):
    """An empty one ends a file."""
    deflated = zlib.compress(data, wbits=-15)
    header = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(deflated) + 25)
    return header + deflated + struct.pack("<II", zlib.crc32(data), len(data))


def write_bgen(path, calls, ids, positions=None, chromosome="1"):
    """With its `.bgi`. `calls` is (samples, variants)."""
    positions = range(1, calls.shape[1] + 1) if positions is None else positions
    with BgenWriter(path, len(calls), samples=ids) as file:
        for j, position in enumerate(positions):
            file.add_variant(f"v{j}", f"v{j}", chromosome, position, ["A", "C"], np.eye(3)[2 - calls[:, j]])
    return path


def write_pgen(path, calls, ids):
    """With its `.pvar` and `.psam`."""
    with pgenlib.PgenWriter(bytes(path), *calls.shape, False) as file:
        file.append_biallelic_batch(np.ascontiguousarray(calls.T, dtype=np.int8))
    lines = [f"1\t{j + 1}\tv{j}\tC\tA\n" for j in range(calls.shape[1])]
    path.with_suffix(".pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\n" + "".join(lines))
    path.with_suffix(".psam").write_text("#IID\n" + "".join(f"{name}\n" for name in ids))
    return path
