package org.kemward;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.kemward.Scene.JAVA;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.kemward.programs.PeerHosts;

/** Whom a socket expects when it is given an address, in JVMs whose resolver is a hosts file. */
class PeerHostTest {
    private static Scene scene;

    @BeforeAll
    static void makeChain(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.kemward("ca init ca --algorithm P-256");
        scene.kemward("ca issue ca service.example service --out named");
        for (String name : List.of("service.example", "service")) {
            Files.writeString(folder.resolve(name), "127.0.0.1 " + name + "\n");
        }
    }

    /** Every way to connect must give the same line. */
    private static List<String> outcomes(String provider, String name, String options) throws Exception {
        return scene.launch(JAVA, "--enable-native-access=ALL-UNNAMED -Djdk.net.hosts.file=" + name + options,
                PeerHosts.class, provider, name).finish(0).lines().distinct().toList();
    }

    private static List<String> onlyGivenNames(String accepted) {
        return List.of("lookup " + accepted, "socket-address " + accepted, "labelled " + accepted, "bare refused",
                "reverse refused", "unchecked 127.0.0.1 sni=0");
    }

    @Test
    void aNameFromReverseDnsIsNeitherCheckedNorSentAsInTheJdk() throws Exception {
        for (String provider : List.of("SunJSSE", "Kemward")) {
            assertEquals(onlyGivenNames("service.example sni=1"), outcomes(provider, "service.example", ""), provider);
        }
    }

    @Test
    void theSameHoldsForANameWithoutADotWhichOnlyKemwardSends() throws Exception {
        assertEquals(onlyGivenNames("service sni=0"), outcomes("SunJSSE", "service", ""));
        assertEquals(onlyGivenNames("service sni=1"), outcomes("Kemward", "service", ""));
    }

    @Test
    void theJdksPropertyTurnsReverseDnsOn() throws Exception {
        for (String provider : List.of("SunJSSE", "Kemward")) {
            List<String> said = outcomes(provider, "service.example", " -Djdk.tls.trustNameService=true");
            assertEquals(2, said.stream().filter(line -> line.matches("(bare|reverse) service.example .*")).count(), provider + said);
        }
    }

    /** No JDK has this group, so its TLS does not load. */
    @Test
    void withoutTheJdksTlsOnlyANameThatWasLookedUpCounts() throws Exception {
        assertEquals(List.of("lookup service.example sni=1", "socket-address service.example sni=1", "labelled refused",
                "bare refused", "reverse refused", "unchecked 127.0.0.1 sni=0"),
                outcomes("Kemward", "service.example", " -Djdk.tls.namedGroups=SecP384r1MLKEM768"));
    }
}
