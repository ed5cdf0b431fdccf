package org.kemward.programs;

import io.grpc.netty.GrpcSslContexts;
import io.grpc.netty.NettyServerBuilder;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.channel.nio.NioIoHandler;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.http.DefaultFullHttpResponse;
import io.netty.handler.codec.http.FullHttpRequest;
import io.netty.handler.codec.http.HttpObjectAggregator;
import io.netty.handler.codec.http.HttpResponseStatus;
import io.netty.handler.codec.http.HttpServerCodec;
import io.netty.handler.ssl.SslContext;
import io.netty.handler.ssl.SslContextBuilder;
import io.netty.handler.ssl.SslHandler;
import io.netty.handler.ssl.SslProvider;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.File;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.security.KeyStore;
import java.security.Security;
import javax.net.ssl.KeyManagerFactory;
import org.apache.catalina.connector.Connector;
import org.apache.catalina.startup.Tomcat;
import org.apache.coyote.http2.Http2Protocol;
import org.apache.tomcat.util.net.SSLHostConfig;
import org.apache.tomcat.util.net.SSLHostConfigCertificate;
import org.apache.tomcat.util.net.SSLSupport;
import org.apache.tomcat.util.net.jsse.JSSESupport;
import org.eclipse.jetty.alpn.server.ALPNServerConnectionFactory;
import org.eclipse.jetty.http2.server.HTTP2ServerConnectionFactory;
import org.eclipse.jetty.io.Content;
import org.eclipse.jetty.io.EndPoint;
import org.eclipse.jetty.server.Handler;
import org.eclipse.jetty.server.HttpConfiguration;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.server.SecureRequestCustomizer;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.util.Callback;
import org.eclipse.jetty.util.ssl.SslContextFactory;
import org.kemward.KemwardProvider;

/** Servers as their own manuals set them up, on server.p12. Each answers with the size of the upload and its report. */
public final class Servers {
    private static final String STORE = new File("server.p12").getAbsolutePath();
    private static final String PASSWORD = "password";
    private static final InetSocketAddress LOOPBACK = new InetSocketAddress("127.0.0.1", 0);

    private Servers() {}

    public static void main(String[] arguments) throws Exception {
        Security.insertProviderAt(new KemwardProvider(), 1);
        KeyManagerFactory keys = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
        keys.init(KeyStore.getInstance(new File(STORE), PASSWORD.toCharArray()), PASSWORD.toCharArray());
        IO.println("jetty=" + jetty() + " tomcat=" + tomcat() + " netty=" + netty(keys) + " grpc=" + grpc(keys));
        System.in.read();
        System.exit(0);
    }

    private static int jetty() throws Exception {
        SslContextFactory.Server tls = new SslContextFactory.Server();
        tls.setKeyStorePath(STORE);
        tls.setKeyStorePassword(PASSWORD);
        HttpConfiguration http = new HttpConfiguration();
        http.addCustomizer(new SecureRequestCustomizer());
        ALPNServerConnectionFactory alpn = new ALPNServerConnectionFactory();
        alpn.setDefaultProtocol("http/1.1");
        Server server = new Server();
        ServerConnector connector =
                new ServerConnector(server, tls, alpn, new HTTP2ServerConnectionFactory(http), new HttpConnectionFactory(http));
        connector.setHost(LOOPBACK.getHostString());
        server.addConnector(connector);
        server.setHandler(new Handler.Abstract() {
            @Override
            public boolean handle(Request request, Response response, Callback done) throws IOException {
                var data = (EndPoint.SslSessionData) request.getAttribute(EndPoint.SslSessionData.ATTRIBUTE);
                Content.Sink.write(response, true,
                        Content.Source.asByteBuffer(request).remaining() + " " + Grpc.describe(data.sslSession()), done);
                return true;
            }
        });
        server.start();
        return connector.getLocalPort();
    }

    private static final class Servlet extends HttpServlet {
        private static final long serialVersionUID = 1L;

        /** Tomcat has no getter for the session. */
        @Override
        protected void service(HttpServletRequest request, HttpServletResponse response) throws IOException {
            try {
                var session = JSSESupport.class.getDeclaredField("session");
                session.setAccessible(true);
                response.getWriter().print(request.getInputStream().readAllBytes().length + " "
                        + Grpc.describe((javax.net.ssl.SSLSession) session.get(request.getAttribute(SSLSupport.SESSION_MGR))));
            } catch (ReflectiveOperationException e) {
                throw new IOException(e);
            }
        }
    }

    private static int tomcat() throws Exception {
        SSLHostConfig host = new SSLHostConfig();
        SSLHostConfigCertificate certificate = new SSLHostConfigCertificate(host, SSLHostConfigCertificate.Type.UNDEFINED);
        certificate.setCertificateKeystoreFile(STORE);
        certificate.setCertificateKeystorePassword(PASSWORD);
        host.addCertificate(certificate);
        Connector connector = new Connector();
        connector.setPort(0);
        connector.setThrowOnFailure(true);
        connector.setProperty("address", LOOPBACK.getHostString());
        connector.setProperty("SSLEnabled", "true");
        connector.addSslHostConfig(host);
        connector.addUpgradeProtocol(new Http2Protocol());
        Tomcat tomcat = new Tomcat();
        tomcat.setSilent(true);
        tomcat.setConnector(connector);
        Tomcat.addServlet(tomcat.addContext("", null), "report", new Servlet()).addMapping("/");
        tomcat.start();
        return connector.getLocalPort();
    }

    private static int netty(KeyManagerFactory keys) throws Exception {
        SslContext tls = SslContextBuilder.forServer(keys).build();
        Channel listener = new ServerBootstrap().group(new MultiThreadIoEventLoopGroup(1, NioIoHandler.newFactory()))
                .channel(NioServerSocketChannel.class).childHandler(new ChannelInitializer<>() {
                    @Override
                    protected void initChannel(Channel channel) {
                        SslHandler secure = tls.newHandler(channel.alloc());
                        channel.pipeline().addLast(secure, new HttpServerCodec(), new HttpObjectAggregator(1 << 20),
                                new SimpleChannelInboundHandler<FullHttpRequest>() {
                                    @Override
                                    protected void channelRead0(ChannelHandlerContext context, FullHttpRequest request) {
                                        var response = new DefaultFullHttpResponse(request.protocolVersion(), HttpResponseStatus.OK);
                                        response.content().writeBytes((request.content().readableBytes() + " "
                                                + Grpc.describe(secure.engine().getSession())).getBytes());
                                        context.writeAndFlush(response).addListener(_ -> context.close());
                                    }
                                });
                    }
                }).bind(LOOPBACK).sync().channel();
        return ((InetSocketAddress) listener.localAddress()).getPort();
    }

    /** gRPC picks SunJSSE by name, so it has to be told. */
    private static int grpc(KeyManagerFactory keys) throws IOException {
        SslContext tls = GrpcSslContexts.configure(SslContextBuilder.forServer(keys), SslProvider.JDK)
                .sslContextProvider(Security.getProvider("Kemward")).build();
        return NettyServerBuilder.forAddress(LOOPBACK).sslContext(tls).addService(Grpc.service()).build().start().getPort();
    }
}
