package org.kemward;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.kemward.Scene.JAR;
import static org.kemward.Scene.JAVA;

import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyPairGenerator;
import java.util.List;
import java.util.regex.Pattern;
import javax.crypto.KEM;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.kemward.programs.Churn;
import org.kemward.programs.JdkServer;
import org.kemward.programs.JdkTls;
import org.kemward.programs.TempFileFirst;

/** The jar in JVMs of its own. */
class LaunchTest {
    private static final String NATIVE = "--enable-native-access=ALL-UNNAMED";
    private static Scene scene;

    @BeforeAll
    static void makeChains(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.authority("ec", "--algorithm P-256");
        Files.writeString(folder.resolve("Find.java"), """
            void main() throws Exception {
                for (Provider provider : ServiceLoader.load(Provider.class)) {
                    if (provider.getName().equals("Kemward")) {
                        IO.println(provider.getClass().getModule().getName() + " "
                                + KeyPairGenerator.getInstance("X448MLKEM1024", provider).generateKeyPair().getPublic());
                    }
                }
            }""");
    }

    @Test
    void serviceLoaderFindsItOnEitherPath() throws Exception {
        assertEquals("null X448MLKEM1024 public key\n", scene.start(JAVA, NATIVE + " -cp", JAR, "Find.java").finish(0));
        assertEquals("org.kemward X448MLKEM1024 public key\n",
                scene.start(JAVA, "--enable-native-access=org.kemward --add-modules org.kemward -p", JAR, "Find.java").finish(0));
    }

    @ParameterizedTest
    @CsvSource({"--illegal-native-access=deny,start java with --enable-native-access=ALL-UNNAMED",
        "-Dos.arch=vax,build the jar on this platform", "-Dkemward.tmpdir=absent,writable and not mounted noexec",
        "-Dkemward.library=Find.java,which this system cannot load"})
    void aLibraryThatCannotLoadSaysWhatToDo(String option, String advice) throws Exception {
        String said = scene.start(JAVA, option + " -cp", JAR, "Find.java").finish(1);
        assertTrue(said.contains(advice), said);
    }

    @Test
    void theCallThatARefusedPartOfAHybridSecretShowsGivesAKey() throws Exception {
        var pair = KeyPairGenerator.getInstance("SecP256r1MLKEM768", Scene.KEMWARD).generateKeyPair();
        var sender = KEM.getInstance("SecP256r1MLKEM768", Scene.KEMWARD).newEncapsulator(pair.getPublic());
        String advice = assertThrows(UnsupportedOperationException.class, () -> sender.encapsulate(0, 32, "AES")).getMessage();
        Files.writeString(scene.folder().resolve("Derive.java"), """
            void main() throws Exception {
                Security.addProvider(new org.kemward.KemwardProvider());
                KeyPair pair = KeyPairGenerator.getInstance("SecP256r1MLKEM768").generateKeyPair();
                SecretKey secret = KEM.getInstance("SecP256r1MLKEM768").newEncapsulator(pair.getPublic()).encapsulate().key();
                SecretKey key = %s;
                IO.println(key.getAlgorithm() + " " + key.getEncoded().length);
            }""".formatted(advice.substring(advice.indexOf("KDF."))));
        assertEquals("AES 32\n", scene.start(JAVA, NATIVE + " -cp", JAR, "Derive.java").finish(0));
    }

    @Test
    void theSecurityFileCanPutItFirst() throws Exception {
        Files.writeString(scene.folder().resolve("security"), "security.provider.1=Kemward\nsecurity.provider.2=SUN");
        assertEquals("Kemward\n",
                scene.launch(JAVA, NATIVE + " -Djava.security.properties=security", TempFileFirst.class).finish(0));
    }

    private static String fetchWithJdk(String java, int place, String serverFlags) throws Exception {
        try (Scene.Child server = scene.start(Scene.peer("bin/openssl"),
                "s_server -accept 127.0.0.1:0 -www -cert ec.pem -cert_chain ec.pem -key ec.key " + serverFlags)) {
            return scene.launch(java, NATIVE, JdkTls.class, Integer.toString(place), "https://localhost:" + server.port()).finish(0);
        }
    }

    @ParameterizedTest
    @CsvSource({"1,-tls1_2,TLSv1.2,1", "1,-tls1_3,TLSv1.3,1", "1,-groups X448,TLSv1.3,1", "99,-tls1_3,TLSv1.3,0"})
    void ordinaryHttpsAndPkcs12WorkWhereverItStands(int place, String flags, String version, int agreements) throws Exception {
        String said = fetchWithJdk(JAVA, place, flags);
        for (String part : List.of("New, " + version, "default: " + (place == 1 ? "Kemward" : "SunJSSE"),
                "kemward_decapsulate=" + agreements + ",")) {
            assertTrue(said.contains(part), said);
        }
    }

    /** X25519 counts as a decapsulation, so a client makes two and a server one. */
    @Test
    void theJdksOwnHybridRunsThroughIt() throws Exception {
        String java = Scene.peer("jdk-hybrid-tls/bin/java");
        String client = fetchWithJdk(java, 1, "-groups X25519MLKEM768");
        assertTrue(client.contains("kemward_decapsulate=2,") && !client.contains("kemward_hkdf_expand=0"), client);
        try (Scene.Child server = scene.launch(java, NATIVE, JdkServer.class)) {
            scene.kemward("connect localhost:" + server.port() + " --ca ec/root.pem --groups X25519MLKEM768");
            String said = server.finish(0);
            assertTrue(said.contains("kemward_encapsulate=1,") && said.contains("kemward_decapsulate=1,"), said);
        }
    }

    /** A leak of each key would be over 500 MiB, and of 100 bytes an operation over the bound. */
    @Test
    @EnabledOnOs(OS.LINUX)
    void aMillionOperationsLeaveResidentMemoryFlat() throws Exception {
        String grown = scene.launch(JAVA, NATIVE + " -Xms256m -Xmx256m -XX:+AlwaysPreTouch", Churn.class).finish(0).trim();
        System.out.println("resident memory grew by " + grown + " KiB");
        assertTrue(Long.parseLong(grown) < 48 * 1024, grown);
    }

    @Test
    void theGuidesExamplesRun() throws Exception {
        scene.kemward("ca init ca");
        scene.kemward("ca issue ca localhost --out server");
        scene.kemward("key generate --algorithm hkem --out backup.key");
        scene.kemward("key public backup.key --out backup.pub");
        List<String[]> examples = Pattern.compile("(?s)```java\n(.*?// Prints: ([^\n]*).*?)```")
                .matcher(Files.readString(Path.of("../docs/guide/java.md"))).results()
                .map(found -> new String[] {found.group(1), found.group(2)}).toList();
        assertFalse(examples.isEmpty());
        for (String[] example : examples) {
            Files.writeString(scene.folder().resolve("Example.java"), example[0]);
            assertEquals(example[1], scene.start(JAVA, NATIVE + " -cp", JAR, "Example.java").finish(0).trim());
        }
    }
}
