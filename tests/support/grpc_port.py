"""A daemon with a gRPC port, and a check of our .proto files against upstream descriptors."""

import contextlib
import subprocess
import tempfile

import grpc
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import FieldDescriptor

from support.daemon import Daemon
from support.paths import ROOT

UNLIMITED = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]


class GrpcDaemon(Daemon):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, "--grpc-port", 0, **options)
        self.grpc_port = int(self.wait_for_log(r"serving gRPC on port (\d+)")[1])
        self.address = f"127.0.0.1:{self.grpc_port}"

    def channel(self):
        return grpc.insecure_channel(self.address, [*UNLIMITED, ("grpc.use_local_subchannel_pool", 1)])


@contextlib.contextmanager
def fails(code, message=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == code and message in caught.value.details(), caught.value


def our_descriptors(name):
    (source,) = ROOT.glob(f"server/protocols/*/{name}.proto")
    with tempfile.NamedTemporaryFile() as out:
        subprocess.run(["protoc-c", f"-o{out.name}", str(source.relative_to(ROOT))], cwd=ROOT, check=True)
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    return descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())


def wire_form(field):
    kind = FieldDescriptor.TYPE_INT32 if field.type == FieldDescriptor.TYPE_ENUM else field.type
    return field.name, kind, field.is_repeated


def assert_message_matches(ours, theirs):
    for field in ours.fields:
        upstream = theirs.fields_by_number[field.number]
        assert wire_form(field) == wire_form(upstream), upstream.full_name
        if field.message_type:
            assert_message_matches(field.message_type, upstream.message_type)


def assert_services_match(name):
    """The upstream modules must have been imported."""
    services = our_descriptors(name).services_by_name.values()
    assert services
    for service in services:
        upstream = descriptor_pool.Default().FindServiceByName(service.full_name)
        for ours in service.methods:
            theirs = upstream.methods_by_name[ours.name]
            assert ours.client_streaming == theirs.client_streaming
            assert ours.server_streaming == theirs.server_streaming
            assert_message_matches(ours.input_type, theirs.input_type)
            assert_message_matches(ours.output_type, theirs.output_type)
