// Works through a proxy with gocql, and prints the hosts that are up. For each line of input it does so again.
//
// Arguments: HOST PORT KEYSPACE, and for TLS and a login also CA_FILE USER PASSWORD_FILE.
package main

import (
	"bufio"
	"fmt"
	"os"
	"sort"
	"strconv"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/apache/cassandra-gocql-driver/v2/lz4"
	"github.com/apache/cassandra-gocql-driver/v2/snappy"
)

const insert = "INSERT INTO m (room, id, body) VALUES (?, ?, ?)"

func main() {
	older := connect(4, snappy.SnappyCompressor{})
	work(older, "gocql 4")
	older.Close()

	session := connect(5, lz4.LZ4Compressor{})
	defer session.Close()
	work(session, "gocql 5")
	check(session.Query("CREATE TABLE gocql (k int PRIMARY KEY)").Exec())
	check(session.Query("INSERT INTO gocql (k) VALUES (?)", 1).Exec())
	check(writeAndRead(session, "first"))
	fmt.Println(hosts(session))

	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		if err := writeAndRead(session, input.Text()); err != nil {
			fmt.Printf("failed: %q\n", err)
		} else {
			fmt.Println(hosts(session))
		}
	}
}

func connect(version int, compressor gocql.Compressor) *gocql.Session {
	cluster := gocql.NewCluster(os.Args[1])
	cluster.Port = must(strconv.Atoi(os.Args[2]))
	cluster.Keyspace = os.Args[3]
	cluster.ProtoVersion = version
	cluster.Compressor = compressor
	cluster.Timeout = time.Minute
	cluster.ConnectTimeout = time.Minute
	cluster.ReconnectInterval = time.Second
	cluster.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.DCAwareRoundRobinPolicy("datacenter1"))
	if len(os.Args) > 4 {
		password := strings.TrimSpace(string(must(os.ReadFile(os.Args[6]))))
		cluster.SslOpts = &gocql.SslOptions{CaPath: os.Args[4], EnableHostVerification: true}
		cluster.Authenticator = gocql.PasswordAuthenticator{Username: os.Args[5], Password: password}
	}
	return must(cluster.CreateSession())
}

func work(session *gocql.Session, room string) {
	batch := session.Batch(gocql.LoggedBatch)
	for id := 0; id < 25; id++ {
		batch.Query(insert, room, id, "x")
	}
	check(batch.Exec())
	rows := must(session.Query("SELECT id FROM m WHERE room = ?", room).PageSize(10).Iter().SliceMap())
	expect(len(rows), 25)
	for id, row := range rows {
		expect(row["id"].(int), id)
	}

	large := strings.Repeat("large ", 100_000)
	check(session.Query(insert, room, 99, large).Exec())
	var body string
	check(session.Query("SELECT body FROM m WHERE room = ? AND id = 99", room).Scan(&body))
	expect(body, large)
	for _, applied := range []bool{true, false} {
		claim := session.Query("INSERT INTO m (room, id) VALUES (?, 100) IF NOT EXISTS", room)
		expect(must(claim.MapScanCAS(map[string]any{})), applied)
	}
}

func writeAndRead(session *gocql.Session, body string) error {
	for number := 0; number < 12; number++ {
		room := fmt.Sprint("gocql again ", number)
		if err := session.Query(insert, room, 0, body).Exec(); err != nil {
			return err
		}
		var found string
		if err := session.Query("SELECT body AS gocql FROM m WHERE room = ?", room).Scan(&found); err != nil {
			return err
		}
		expect(found, body)
	}
	return nil
}

func hosts(session *gocql.Session) string {
	var addresses []string
	for _, host := range session.GetHosts() {
		if host.IsUp() {
			addresses = append(addresses, host.ConnectAddressAndPort())
		}
	}
	sort.Strings(addresses)
	return strings.Join(addresses, " ")
}

func expect[T comparable](found, expected T) {
	if found != expected {
		panic(fmt.Sprint(found, " is not ", expected))
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
