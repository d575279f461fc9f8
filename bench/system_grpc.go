package main

import (
	"context"
	"errors"
	"io"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// message is the least that protobuf can carry: one field of bytes.
type message = wrapperspb.BytesValue

// echoService is what protoc would generate for a unary and a streaming method.
func echoService() *grpc.ServiceDesc {
	return &grpc.ServiceDesc{
		ServiceName: "bench.Echo",
		Methods: []grpc.MethodDesc{{
			MethodName: "Echo",
			Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
				m := new(message)
				return m, decode(m)
			},
		}},
		Streams: []grpc.StreamDesc{{
			StreamName:    "Stream",
			ServerStreams: true,
			Handler: func(_ any, stream grpc.ServerStream) error {
				m := new(message)
				if err := stream.RecvMsg(m); err != nil {
					return err
				}
				return sendChunks(m.Value, func(chunk []byte) error { return stream.SendMsg(&message{Value: chunk}) })
			},
		}},
	}
}

func serveGRPC(ctx context.Context, s setup, ready func(string)) error {
	listener, err := net.Listen("tcp", s.listenAddr())
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(s.serverTLS())))
	server.RegisterService(echoService(), nil)
	context.AfterFunc(ctx, server.Stop)
	ready(listener.Addr().String())
	return server.Serve(listener)
}

// grpcCaller shares one channel, as gRPC's performance guide advises.
type grpcCaller struct{ *grpc.ClientConn }

func dialGRPC(_ context.Context, s setup) (caller, error) {
	conn, err := grpc.NewClient(s.Addr, grpc.WithTransportCredentials(credentials.NewTLS(s.clientTLS())), grpc.WithNoProxy())
	return grpcCaller{conn}, err
}

func (c grpcCaller) echo(ctx context.Context, body []byte) ([]byte, error) {
	reply := new(message)
	err := c.Invoke(ctx, "/bench.Echo/Echo", &message{Value: body}, reply)
	return reply.Value, err
}

func (c grpcCaller) stream(ctx context.Context, count, size int, each func([]byte)) error {
	stream, err := c.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/bench.Echo/Stream")
	if err != nil {
		return err
	}
	if err := errors.Join(stream.SendMsg(&message{Value: streamRequest(count, size)}), stream.CloseSend()); err != nil {
		return err
	}
	for {
		m := new(message)
		if err := stream.RecvMsg(m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		each(m.Value)
	}
}
