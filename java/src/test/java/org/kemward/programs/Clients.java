package org.kemward.programs;

import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.netty.GrpcSslContexts;
import io.grpc.netty.NettyChannelBuilder;
import io.grpc.stub.ClientCalls;
import io.netty.bootstrap.Bootstrap;
import io.netty.buffer.ByteBufAllocator;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.nio.NioIoHandler;
import io.netty.channel.socket.nio.NioSocketChannel;
import io.netty.handler.ssl.SslContextBuilder;
import io.netty.handler.ssl.SslHandler;
import io.netty.handler.ssl.SslProvider;
import java.security.Security;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import javax.net.ssl.SSLSession;
import javax.net.ssl.SSLSocket;
import org.apache.hc.client5.http.classic.methods.HttpGet;
import org.apache.hc.client5.http.impl.classic.HttpClients;
import org.apache.hc.client5.http.protocol.HttpClientContext;
import org.apache.hc.core5.http.io.entity.EntityUtils;
import org.eclipse.jetty.client.HttpClient;
import org.eclipse.jetty.http2.client.HTTP2Client;
import org.eclipse.jetty.http2.client.transport.HttpClientTransportOverHTTP2;
import org.eclipse.jetty.io.ssl.SslHandshakeListener;
import org.kemward.KemwardProvider;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.PGStream;
import org.postgresql.core.QueryExecutorBase;

/** Clients with their defaults. Each argument is a name, an HTTPS port and a database's port, with commas between. */
public final class Clients {
    private Clients() {}

    public static void main(String[] arguments) {
        Security.insertProviderAt(new KemwardProvider(), 1);
        for (String argument : arguments) {
            String[] target = argument.split(",");
            int port = Integer.parseInt(target[1]);
            tell(target[0] + " apache", () -> apache(port));
            tell(target[0] + " jetty", () -> jetty(new HttpClient(), port));
            tell(target[0] + " jetty-h2", () -> jetty(new HttpClient(new HttpClientTransportOverHTTP2(new HTTP2Client())), port));
            tell(target[0] + " netty", () -> netty(port));
            tell(target[0] + " pgjdbc", () -> pgjdbc(target[2]));
            tell(target[0] + " grpc", () -> grpc(NettyChannelBuilder.forAddress("localhost", port).sslContext(
                    GrpcSslContexts.configure(SslContextBuilder.forClient(), SslProvider.JDK)
                            .sslContextProvider(Security.getProvider("Kemward")).build())));
            tell(target[0] + " grpc-shaded", () -> grpc(shaded(port).sslContext(
                    io.grpc.netty.shaded.io.grpc.netty.GrpcSslContexts.configure(
                            io.grpc.netty.shaded.io.netty.handler.ssl.SslContextBuilder.forClient(),
                            io.grpc.netty.shaded.io.netty.handler.ssl.SslProvider.JDK)
                            .sslContextProvider(Security.getProvider("Kemward")).build())));
            tell(target[0] + " untold-grpc", () -> grpc(NettyChannelBuilder.forAddress("localhost", port)));
            tell(target[0] + " untold-grpc-shaded", () -> grpc(shaded(port)));
        }
        System.exit(0);
    }

    private static void tell(String name, Callable<String> client) {
        try {
            IO.println(name + ": " + client.call());
        } catch (Exception e) {
            StringBuilder causes = new StringBuilder();
            for (Throwable cause = e; cause != null; cause = cause.getCause()) {
                causes.append(' ').append(cause);
            }
            IO.println(name + ": failed" + causes.toString().replace('\n', ' '));
        }
    }

    private static String apache(int port) throws Exception {
        try (var client = HttpClients.createDefault()) {
            HttpClientContext context = HttpClientContext.create();
            String page = client.execute(new HttpGet("https://localhost:" + port), context,
                    response -> EntityUtils.toString(response.getEntity()));
            return Grpc.describe(context.getSSLSession()) + " " + page;
        }
    }

    private static String jetty(HttpClient client, int port) throws Exception {
        CompletableFuture<SSLSession> session = new CompletableFuture<>();
        client.addBean(new SslHandshakeListener() {
            @Override
            public void handshakeSucceeded(Event event) {
                session.complete(event.getSSLEngine().getSession());
            }
        });
        client.start();
        try {
            String page = client.GET("https://localhost:" + port).getContentAsString();
            return Grpc.describe(session.get()) + " " + page;
        } finally {
            client.stop();
        }
    }

    private static String netty(int port) throws Exception {
        SslHandler secure = SslContextBuilder.forClient().build().newHandler(ByteBufAllocator.DEFAULT, "localhost", port);
        new Bootstrap().group(new MultiThreadIoEventLoopGroup(1, NioIoHandler.newFactory())).channel(NioSocketChannel.class)
                .handler(secure).connect("localhost", port).sync();
        secure.handshakeFuture().sync();
        return Grpc.describe(secure.engine().getSession());
    }

    /** The driver has no getter for its socket. */
    private static String pgjdbc(String port) throws Exception {
        try (Connection connection = DriverManager.getConnection(
                "jdbc:postgresql://localhost:" + port + "/postgres?user=app&password=password&sslmode=verify-full&sslrootcert=roots.pem");
                ResultSet rows = connection.createStatement().executeQuery("select repeat('x', 100000)")) {
            rows.next();
            var stream = QueryExecutorBase.class.getDeclaredField("pgStream");
            stream.setAccessible(true);
            var socket = (SSLSocket) ((PGStream) stream.get(((BaseConnection) connection).getQueryExecutor())).getSocket();
            return Grpc.describe(socket.getSession()) + " " + rows.getString(1).length();
        }
    }

    private static io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder shaded(int port) {
        return io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder.forAddress("localhost", port);
    }

    private static String grpc(ManagedChannelBuilder<?> builder) {
        ManagedChannel channel = builder.build();
        try {
            ClientCall<String, String> call = channel.newCall(Grpc.REPORT, CallOptions.DEFAULT);
            ClientCalls.blockingUnaryCall(call, "");
            return Grpc.describe(call.getAttributes().get(io.grpc.Grpc.TRANSPORT_ATTR_SSL_SESSION));
        } finally {
            channel.shutdownNow();
        }
    }
}
