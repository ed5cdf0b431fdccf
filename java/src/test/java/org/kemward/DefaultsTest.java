package org.kemward;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.kemward.Scene.JAVA;

import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.kemward.programs.DefaultClients;
import org.kemward.programs.TokenServer;

/** The JDK's default clients against OpenSSL, in a JVM that has one more line of security properties and no code. */
class DefaultsTest {
    private static final String LINE = "include kemward.security\n";
    private static final String STORES = "-Djavax.net.ssl.trustStore=trust.p12 -Djavax.net.ssl.trustStorePassword=password";
    private static final String REFUSED = "javax.net.ssl.SSLHandshakeException";
    private static final String HYBRID = "kemward TLSv1.3 X25519MLKEM768 key-exchange-only";
    private static final String OLD = "jdk TLSv1.2 unknown classical";
    private static final List<Scene.Child> SERVERS = new ArrayList<>();
    private static Scene scene;
    private static String tls12;
    private static String classical;
    private static String hybrid;
    private static String mutual;

    @BeforeAll
    static void startServers(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.authority("ec", "--algorithm P-256");
        KeyStore trust = scene.store();
        trust.setCertificateEntry("root", scene.certificates("ec/root.pem")[0]);
        save(trust, "trust.p12");
        save(scene.store("ec-client"), "keys.p12");
        scene.start(tool("jar"), "xf", Scene.JAR, "kemward.security").finish(0);
        Files.writeString(folder.resolve("security"), LINE);
        Files.writeString(folder.resolve("replacing"), "security.provider.1=Kemward\n");
        tls12 = serve("-tls1_2");
        classical = serve("-groups X25519:P-256");
        hybrid = serve("-tls1_3 -groups X25519MLKEM768");
        mutual = serve("-Verify 3 -verify_return_error -CAfile ec/root.pem");
    }

    private static String tool(String name) {
        return Path.of(JAVA).resolveSibling(name).toString();
    }

    private static void save(KeyStore store, String file) throws Exception {
        try (OutputStream output = Files.newOutputStream(scene.folder().resolve(file))) {
            store.store(output, Scene.PASSWORD);
        }
    }

    private static String serve(String flags) throws Exception {
        SERVERS.add(scene.start(Scene.peer("bin/openssl"),
                "s_server -accept 127.0.0.1:0 -www -cert ec.pem -cert_chain ec.pem -key ec.key " + flags));
        return Integer.toString(SERVERS.getLast().port());
    }

    @AfterAll
    static void stopServers() {
        SERVERS.forEach(Scene.Child::close);
    }

    private static String run(String java, String options, String... arguments) throws Exception {
        return scene.launch(java, ("--enable-native-access=ALL-UNNAMED -Djava.security.properties=security " + STORES + " "
                + options).trim(), DefaultClients.class, arguments).finish(0);
    }

    /** Of the six clients, {@code count} must have had this outcome. */
    private static void expect(String said, String port, int count, String outcome) {
        assertEquals(count, said.lines().filter(line -> line.startsWith(port + " ") && line.contains(outcome)).count(), said);
    }

    @Test
    void withNoPolicyOrdinaryServersAreReachedAndNothingIsClaimed() throws Exception {
        String said = run(JAVA, "", tls12, classical);
        expect(said, tls12, 6, OLD);
        expect(said, classical, 5, "jdk TLSv1.3 unknown unknown");
        expect(said, classical, 1, "TLSv1.2: " + OLD);
    }

    @Test
    void withNoPolicyANewerJdkReachesAHybridOnlyServer() throws Exception {
        expect(run(Scene.peer("jdk-hybrid-tls/bin/java"), "", hybrid), hybrid, 5, "jdk TLSv1.3 unknown unknown");
    }

    @Test
    void aPolicyHoldsForEveryClient() throws Exception {
        String said = run(JAVA, "-Dkemward.tls.require=key-exchange", tls12, classical, hybrid, "kemward.tls.require=none", tls12);
        expect(said, classical, 6, REFUSED);
        expect(said, hybrid, 6, HYBRID);
        // Only the three contexts that are made after the change are free of the policy.
        expect(said, tls12, 6 + 3, REFUSED);
    }

    @Test
    void aPolicyThatIsSetLateBindsTheDefaultContextAndItsFactories() throws Exception {
        String said = run(JAVA, "", tls12, "kemward.tls.require=all", classical, hybrid, "kemward.tls.require=none", classical);
        expect(said, tls12, 6, OLD);
        // Lowering it again frees only the three contexts that are made afterwards.
        expect(said, classical, 6 + 3, REFUSED);
        expect(said, hybrid, 6, REFUSED);
    }

    @Test
    void thePolicyMayStandInTheSecurityFile() throws Exception {
        Files.writeString(scene.folder().resolve("strict"), LINE + "kemward.tls.require=key-exchange\n");
        String said = run(JAVA, "-Djava.security.properties=strict", classical, hybrid);
        expect(said, classical, 6, REFUSED);
        expect(said, hybrid, 6, HYBRID);
    }

    @Test
    void onlyTls13MeansKemwardsEngineWithTheDefaultKeyStore() throws Exception {
        String said = run(JAVA, "-Djdk.tls.client.protocols=TLSv1.3 -Djavax.net.ssl.keyStore=keys.p12"
                + " -Djavax.net.ssl.keyStorePassword=password", mutual, classical);
        assertTrue(said.contains(mutual + " HttpClient: " + HYBRID) && said.contains(mutual + " HttpsURLConnection: " + HYBRID), said);
        expect(said, classical, 5, "kemward TLSv1.3 X25519 classical");
    }

    @Test
    void aKeyInATokenServesOnTheJdksTlsUnlessThereIsAPolicy() throws Exception {
        Path module = Scene.need(Path.of("/usr/lib/softhsm/libsofthsm2.so"));
        Path tokens = Files.createDirectory(scene.folder().resolve("tokens"));
        Files.writeString(scene.folder().resolve("softhsm.conf"), "directories.tokendir = " + tokens + "\n");
        Files.writeString(scene.folder().resolve("token.cfg"), "name = token\nlibrary = " + module + "\nslotListIndex = 0\n"
                + "attributes(*, CKO_PRIVATE_KEY, *) = {\nCKA_SENSITIVE = true\nCKA_SIGN = true\n}\n");
        save(scene.store("ec"), "server.p12");
        String env = "SOFTHSM2_CONF=softhsm.conf";
        scene.start("env", env + " softhsm2-util --init-token --free --label token --pin password --so-pin password").finish(0);
        String said = scene.start("env", env, JAVA, "--enable-native-access=ALL-UNNAMED", "-Djava.security.properties=security",
                "-cp", Scene.JAR + ":" + Path.of("target/test-classes").toAbsolutePath(), TokenServer.class.getName()).finish(0);
        assertTrue(said.contains("none: jdk TLSv1.3") && said.contains("key-exchange: the key cannot leave its provider"), said);
    }

    @ParameterizedTest
    @CsvSource({"-Dkemward.tls.require=al,6,not one of", "-Dkemward.tls.required=all,6,not one of",
        "-Djava.security.properties=replacing,6,not in its place", "-Dkemward.library=absent,6,which this system cannot load",
        "-Djavax.net.ssl.keyStore=absent,3,javax.net.ssl.keyStore"})
    void aBrokenSetupConnectsNowhere(String option, int count, String cause) throws Exception {
        expect(run(JAVA, option, classical), classical, count, cause);
    }

    @Test
    void theLineWorksOnTheModulePathOfARunnableJar() throws Exception {
        scene.start(tool("jar"), "cfe app.jar " + DefaultClients.class.getName() + " -C",
                Path.of("target/test-classes").toAbsolutePath().toString(), "org/kemward/programs").finish(0);
        String said = scene.start(JAVA, "--enable-native-access=org.kemward -Djava.security.properties=security"
                + " -Dkemward.tls.require=key-exchange " + STORES + " -p", Scene.JAR, "-jar", "app.jar", classical, hybrid).finish(0);
        expect(said, classical, 6, REFUSED);
        expect(said, hybrid, 6, HYBRID);
    }
}
