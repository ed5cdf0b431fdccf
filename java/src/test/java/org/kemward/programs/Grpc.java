package org.kemward.programs;

import io.grpc.MethodDescriptor;
import io.grpc.ServerCall;
import io.grpc.ServerServiceDefinition;
import io.grpc.Metadata;
import io.grpc.Status;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import javax.net.ssl.SSLSession;
import org.kemward.Protection;

/** A gRPC service whose messages are text, and the line in which the programs here tell what protects a connection. */
public final class Grpc {
    private static final MethodDescriptor.Marshaller<String> TEXT = new MethodDescriptor.Marshaller<>() {
        @Override
        public InputStream stream(String text) {
            return new ByteArrayInputStream(text.getBytes(StandardCharsets.UTF_8));
        }

        @Override
        public String parse(InputStream input) {
            try {
                return new String(input.readAllBytes(), StandardCharsets.UTF_8);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
    };
    static final MethodDescriptor<String, String> REPORT = MethodDescriptor.newBuilder(TEXT, TEXT)
            .setType(MethodDescriptor.MethodType.UNARY).setFullMethodName("test/report").build();

    private Grpc() {}

    static String describe(SSLSession session) {
        return session == null ? "no TLS"
                : Protection.of(session).map(report -> report.group() + " " + report.verdict()).orElse("no report");
    }

    public static ServerServiceDefinition service() {
        return ServerServiceDefinition.builder("test").addMethod(REPORT, (call, _) -> {
            call.request(1);
            return new ServerCall.Listener<String>() {
                @Override
                public void onHalfClose() {
                    call.sendHeaders(new Metadata());
                    call.sendMessage(describe(call.getAttributes().get(io.grpc.Grpc.TRANSPORT_ATTR_SSL_SESSION)));
                    call.close(Status.OK, new Metadata());
                }
            };
        }).build();
    }
}
