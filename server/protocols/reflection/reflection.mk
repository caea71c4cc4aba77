# The descriptors that reflection hands out: our .proto files, in which a comment "// public: TEXT" takes the
# place of its line. So clients see the maps, enums and well-known types of upstream's JSON.
PUBLIC_PROTOS := $(GENERATED)/public
SERVICE_PROTOS := $(wildcard server/protocols/*/*.proto)
WELL_KNOWN_PROTOS := $(wildcard server/protocols/reflection/*.public)

$(GENERATED)/services.descriptors: $(SERVICE_PROTOS) $(WELL_KNOWN_PROTOS)
	@rm -rf $(PUBLIC_PROTOS) && mkdir -p $(PUBLIC_PROTOS)/onnxd $(PUBLIC_PROTOS)/google/protobuf
	@$(foreach file,$(SERVICE_PROTOS),sed 's|.*// public: ||' $(file) >$(PUBLIC_PROTOS)/onnxd/$(notdir $(file)) &&) true
	@$(foreach file,$(WELL_KNOWN_PROTOS),cp $(file) $(PUBLIC_PROTOS)/google/protobuf/$(basename $(notdir $(file))).proto &&) true
	@sed 's/reflection\.v1;/reflection.v1alpha;/' $(PUBLIC_PROTOS)/onnxd/reflection.proto >$(PUBLIC_PROTOS)/onnxd/reflection_v1alpha.proto
	@protoc-c -I$(PUBLIC_PROTOS) --include_imports -o$@ $(PUBLIC_PROTOS)/onnxd/*.proto

# As a C array, since a set holds zeros.
$(GENERATED)/service_descriptors.h: $(GENERATED)/services.descriptors
	@od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@
