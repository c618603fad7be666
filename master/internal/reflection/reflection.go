// Package reflection tells stock gRPC clients what the API is.
//
// The libraries for this build descriptors as the program starts, which adds about 2 ms to every command. The tests
// check this against the client of one of them.
package reflection

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/stoker/stoker/master/internal/reflection/reflectionpb"
)

// Clients try the first, and old ones know only the second.
const (
	Procedure      = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
	AlphaProcedure = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
)

const api protoreflect.FullName = "stoker.v1"

// NewHandler serves either procedure.
func NewHandler(options connect.HandlerOption) http.Handler {
	return connect.NewBidiStreamHandler(Procedure, serve, options)
}

func serve(_ context.Context, stream *connect.BidiStream[reflectionpb.Question, reflectionpb.Answer]) error {
	for {
		question, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		answer := &reflectionpb.Answer{Host: question.GetHost(), Question: question}
		if _, wantsList := question.GetAbout().(*reflectionpb.Question_Services); wantsList {
			answer.Content = &reflectionpb.Answer_Services{Services: services()}
		} else if files, err := describe(question); err == nil {
			answer.Content = &reflectionpb.Answer_Files{Files: files}
		} else {
			answer.Content = &reflectionpb.Answer_Failure{Failure: &reflectionpb.Failure{Code: int32(connect.CodeNotFound), Message: err.Error()}}
		}
		if err := stream.Send(answer); err != nil {
			return err
		}
	}
}

func services() *reflectionpb.Services {
	list := &reflectionpb.Services{}
	protoregistry.GlobalFiles.RangeFilesByPackage(api, func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			list.Services = append(list.Services, &reflectionpb.Services_Service{Name: string(file.Services().Get(i).FullName())})
		}
		return true
	})
	return list
}

// describe returns the file that is asked about, and then all that it needs.
func describe(question *reflectionpb.Question) (*reflectionpb.Files, error) {
	first, err := find(question)
	if err != nil {
		return nil, err
	}
	described := &reflectionpb.Files{}
	for files := []protoreflect.FileDescriptor{first}; len(described.Descriptors) < len(files); {
		file := files[len(described.Descriptors)]
		encoded, err := encode(file)
		if err != nil {
			return nil, err
		}
		described.Descriptors = append(described.Descriptors, encoded)
		for i := range file.Imports().Len() {
			if imported := file.Imports().Get(i).FileDescriptor; !slices.Contains(files, imported) {
				files = append(files, imported)
			}
		}
	}
	return described, nil
}

func find(question *reflectionpb.Question) (protoreflect.FileDescriptor, error) {
	if question.GetFile() != "" {
		return protoregistry.GlobalFiles.FindFileByPath(question.GetFile())
	}
	symbol, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(question.GetSymbol()))
	if err != nil {
		return nil, err
	}
	return symbol.ParentFile(), nil
}

// encode asks one of the file's generated messages, each of which carries the whole file's descriptor.
func encode(file protoreflect.FileDescriptor) ([]byte, error) {
	kind, err := protoregistry.GlobalTypes.FindMessageByName(file.Messages().Get(0).FullName())
	if err != nil {
		return nil, err
	}
	zipped, _ := kind.Zero().Interface().(interface{ Descriptor() ([]byte, []int) }).Descriptor()
	reader, err := gzip.NewReader(bytes.NewReader(zipped))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}
